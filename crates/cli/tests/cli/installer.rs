//! The install script, on a release folder that holds a stand-in for the program.

use crate::support::{Ended, Machine};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/install.sh");

#[test]
fn only_an_archive_with_the_right_checksum_is_installed() {
    let machine = Machine::new();
    machine.write_program("release/bin/donegate", "#!/bin/sh\necho donegate 1.2.3\n");
    machine.write("release/share/man/man1/donegate.1", "");
    let pack = "tar -czf donegate-1.2.3-$(uname -m)-linux.tar.gz bin share";
    machine.shell_in("release", &format!("{pack}; sha256sum donegate-* > SHA256SUMS"));
    let release = format!("file://{}", machine.path("release").display());
    let install = |more: &[&str]| {
        let args = [SCRIPT, "--release", &release, "--prefix", "my tools"];
        Ended::of(machine.program("sh").args(args).args(more))
    };
    install(&["--sha256", &"0".repeat(64)]).exits(1).says("Nothing was installed");
    assert_eq!(machine.path("my tools/bin").read_dir().unwrap().count(), 0);
    install(&["--sha256", &machine.read("release/SHA256SUMS")[..64]]).exits(0);
    assert!(machine.path("my tools/share/man/man1/donegate.1").exists());

    machine.shell_in("release", &format!("echo 'echo changed' >> bin/donegate; {pack}"));
    install(&[]).exits(1).says("has the checksum");
    let installed = Ended::of(&mut machine.program(machine.path("my tools/bin/donegate")));
    assert_eq!(installed.stdout, "donegate 1.2.3\n");
}
