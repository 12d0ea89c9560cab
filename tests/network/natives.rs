//! Rust classes replicate as scripts' do.

use bpvm::gameplay::Pawn;
use bpvm::net::{Conditions, ServerOptions};
use bpvm::{
    Actor, FunctionFlags, Gameplay, Obj, PropertyFlags, Result, Runtime, UClass, Vm, ufunctions,
};

use crate::party::{End, Party};

#[derive(UClass, Default)]
#[uclass(replicates, replicates_movement, net_update_rate = 60.0)]
#[repr(C)]
struct Ship {
    #[uparent]
    base: Pawn,
    #[uproperty(replicated(notify = on_hull))]
    hull: u8,
    #[uproperty(replicated(to = owner, precision = 0.5))]
    fuel: f32,
    #[uproperty(replicated)]
    escorts: Vec<Obj<Actor>>,
    hulls_seen: Vec<[u8; 2]>,
}

#[ufunctions]
impl Ship {
    #[ufunction]
    fn on_hull(&mut self, old: u8) {
        self.hulls_seen.push([old, self.hull]);
    }

    #[ufunction(server)]
    fn repair_implementation(runtime: &mut Runtime, this: Obj<Self>, amount: u8) -> Result<()> {
        runtime.get_mut(this)?.hull += amount;
        this.sparkle(runtime, "fixed")
    }

    #[ufunction(multicast, unreliable)]
    fn sparkle(text: &str);
}

const GAME: &str = r#"
blueprint Yacht : Ship {
    override event Sparkle(Text: string) { Print("{Text} {Hull}"); }
    override event Repair(Amount: int) { Print("on the server: {IsServer()}"); super.Repair(Amount); }
}
blueprint Rules : GameMode { default PawnClass = Yacht; }
"#;

fn ship(vm: &mut Vm) -> Obj<Ship> {
    let ship = vm.actors_of("Ship").unwrap()[0];
    vm.cast(ship).unwrap()
}

#[test]
fn fields_that_rust_changes_and_events_that_it_calls_cross_the_network() {
    let end =
        || End::new(|builder| builder.with_stdlib().register::<Ship>().build(), "game.bp", GAME);
    let mut party = Party::new(end(), ServerOptions::default(), Conditions::default(), 0);
    party.server.vm.spawn("Rules").unwrap();
    party.admit(end());
    party.admit(end());
    let original = ship(&mut party.server.vm);
    let unseen = party.server.vm.spawn("Actor").unwrap();
    let fields = party.server.vm.get_mut(original).unwrap();
    fields.hull = 3;
    fields.fuel = 1.3;
    fields.escorts = vec![unseen, original.upcast()];
    party.run(3);

    let own = ship(&mut party.clients[0].vm);
    own.repair(&mut party.clients[0].vm, 4).unwrap();
    let client = &mut party.clients[0].vm;
    let repair = client.class("Ship").unwrap().find_function("Repair").unwrap();
    let mut params = repair.params();
    params.set("Amount", 1).unwrap();
    client.process_event(own, &repair, &mut params).unwrap();
    party.run(5);

    assert_eq!(
        party.server.take_lines(),
        ["on the server: true", "fixed 7", "on the server: true", "fixed 8"]
    );
    for (client, fuel) in party.clients.iter_mut().zip([1.5, 0.0]) {
        let copy = ship(&mut client.vm);
        let fields = client.vm.get(copy).unwrap();
        assert_eq!(
            (fields.fuel, &fields.hulls_seen[..], &fields.escorts[..]),
            (fuel, &[[0, 3], [3, 8]][..], &[copy.upcast()][..])
        );
        assert_eq!(client.take_lines(), ["fixed 8", "fixed 8"]);
    }
    party.assert_no_faults();

    let class = party.server.vm.class("Yacht").unwrap();
    assert!(
        class
            .find_property("Fuel")
            .unwrap()
            .flags()
            .contains(PropertyFlags::REPLICATED | PropertyFlags::TO_OWNER)
    );
    assert!(
        class
            .find_function("Sparkle")
            .unwrap()
            .flags()
            .contains(FunctionFlags::MULTICAST | FunctionFlags::UNRELIABLE)
    );
}
