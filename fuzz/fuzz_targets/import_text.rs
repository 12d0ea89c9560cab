//! `PATH=TEXT` sets a property or gives an error, and what is exported can be imported again.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((path, text)) = input.split_once('=') else { return };
    bpvm_fuzz::with_subject(|vm, subject| {
        vm.import_property(subject, path, text)?;
        let exported = vm.export_property(subject, path)?;
        vm.import_property(subject, path, &exported).unwrap();
        assert_eq!(vm.export_property(subject, path).unwrap(), exported);
        Ok(())
    });
});
