use bpvm::{UClass, ufunctions};

#[derive(UClass, Default)]
struct Sign {
    text: &'static str,
}

#[ufunctions]
impl Sign {
    #[ufunction]
    fn write(&mut self, text: &str) {
        self.text = text;
    }
}

fn main() {}
