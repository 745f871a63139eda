//! The command lines of the file server, the monitor and the kernel.

use std::os::fd::RawFd;

use crate::init::sys;
use crate::{Limits, Microvm};

/// Paths in the jail.
pub(super) const VIEW: &str = "/.donegate/view";
pub(super) const KERNEL: &str = "/.donegate/kernel";
pub(super) const INITRAMFS: &str = "/.donegate/initramfs";

/// The name by which the guest mounts the view.
pub(super) const TAG: &str = "view";

/// The guest's kernel and PID 1 get this much, and a share of the rest for the kernel's tables.
const OWN_MIB: u64 = 256;

/// No default device, so no network card either.
const ALWAYS: &[&str] = &[
    "-machine",
    "microvm,acpi=on,rtc=on,memory-backend=memory",
    "-global",
    "virtio-mmio.force-legacy=false",
    "-nodefaults",
    "-no-user-config",
    "-no-reboot",
    "-display",
    "none",
    "-serial",
    "stdio",
    "-sandbox",
    "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
    "-kernel",
    KERNEL,
    "-initrd",
    INITRAMFS,
];

/// A panic or an oops resets the machine, which ends the monitor. A busy host delays timer ticks,
/// and the kernel would take that for broken clocks.
const FOR_THE_KERNEL: &str = "console=ttyS0 quiet panic=-1 oops=panic reboot=t pci=off \
                              tsc=reliable no_timer_check cryptomgr.notests";

/// The emulator translates a program again at each new address, and does not speculate.
const EMULATED: &str = "norandmaps no5lvl mitigations=off";

/// The older spelling, which both QEMU's own virtiofsd and its successor take. The guest may cache
/// for ever, since all changes to a running sandbox's files go through it. Its writes are not cached.
pub(super) fn of_file_server(listener: RawFd) -> Vec<String> {
    let options = format!("source={VIEW},cache=always,announce_submounts");
    vec![format!("--fd={listener}"), "--rlimit-nofile=0".into(), "-o".into(), options]
}

pub(super) fn of_monitor(
    microvm: &Microvm,
    limits: &Limits,
    [files, channel]: [RawFd; 2],
) -> Vec<String> {
    let memory = memory_in_mib(limits);
    let (accelerator, processor, for_the_kernel) = match microvm.emulate {
        // Measuring the clock fails on a busy host, and the boot then hangs.
        true => (
            "tcg",
            "max",
            format!("{FOR_THE_KERNEL} {EMULATED} tsc_early_khz={}", sys::ticks_per_ms()),
        ),
        false => ("kvm", "host", FOR_THE_KERNEL.into()),
    };
    let options = [
        ("-accel", accelerator.into()),
        ("-cpu", processor.into()),
        ("-smp", microvm.processors.to_string()),
        ("-m", format!("{memory}M")),
        ("-object", format!("memory-backend-memfd,id=memory,size={memory}M,share=on")),
        ("-append", for_the_kernel),
        ("-chardev", format!("socket,id=files,fd={files}")),
        ("-device", format!("vhost-user-fs-device,chardev=files,tag={TAG}")),
        ("-chardev", format!("socket,id=channel,fd={channel}")),
        ("-device", "virtio-serial-device,max_ports=2".into()),
        ("-device", "virtserialport,chardev=channel,nr=1".into()),
    ];
    let options = options.into_iter().flat_map(|(name, value)| [name.into(), value]);
    ALWAYS.iter().map(ToString::to_string).chain(options).collect()
}

/// PID 1 enforces the limit, and names the command that passed it. This is the hard bound.
pub(super) fn memory_in_mib(limits: &Limits) -> u64 {
    let host = rustix::system::sysinfo();
    let commands = limits.memory.min(host.totalram * u64::from(host.mem_unit)) >> 20;
    commands + commands / 32 + OWN_MIB
}
