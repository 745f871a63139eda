//! The seccomp filters.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::sys;

/// Calls that reach state which no namespace isolates, or parts of the kernel that no build needs.
const FORBIDDEN: &[i64] = &[
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    libc::SYS_open_by_handle_at,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_kexec_load,
];

/// Calls whose arguments no filter can see. Programs fall back to older ones if these seem absent.
const ABSENT: &[i64] = &[libc::SYS_clone3, libc::SYS_io_uring_setup];

/// Other families can reach past a network namespace, as vsock does to a virtual machine's host.
const SOCKET_FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

const RENAMES: &[i64] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(not(target_arch = "riscv64"))]
    libc::SYS_renameat,
    libc::SYS_renameat2,
];

/// Calls that network and IPC namespaces would isolate, and that Landlock does not cover.
const SHARED_WITH_THE_HOST: &[i64] = &[
    libc::SYS_socket,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

pub(super) fn forbid_the_dangerous() -> io::Result<()> {
    let filters = [
        forbidden().and_then(|rules| compile(rules, SeccompAction::Errno(libc::EPERM as u32))),
        compile(always(ABSENT), SeccompAction::Errno(libc::ENOSYS as u32)),
    ];
    for filter in filters {
        seccompiler::apply_filter(&filter.map_err(io::Error::other)?).map_err(io::Error::other)?;
    }
    Ok(())
}

/// Replaces those namespaces under Landlock alone. Landlock lets UDP and named Unix sockets
/// through, so only connected socket pairs are allowed.
pub(super) fn forbid_what_is_shared() -> io::Result<()> {
    let filter =
        shared().and_then(|rules| compile(rules, SeccompAction::Errno(libc::EPERM as u32)));
    seccompiler::apply_filter(&filter.map_err(io::Error::other)?).map_err(io::Error::other)
}

fn shared() -> Result<Rules, BackendError> {
    use SeccompCmpArgLen::{Dword, Qword};
    let mut rules = always(SHARED_WITH_THE_HOST);
    // A datagram socket of a pair can still send to any address. For Unix sockets, so can a raw
    // one.
    let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| {
        let is_kind = SeccompCondition::new(1, Dword, SeccompCmpOp::MaskedEq(0xf), kind as u64)?;
        SeccompRule::new(vec![is_kind])
    });
    rules.insert(libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?);
    let sets_anothers_limit = vec![
        SeccompCondition::new(0, Dword, SeccompCmpOp::Ne, 0)?,
        SeccompCondition::new(2, Qword, SeccompCmpOp::Ne, 0)?,
    ];
    rules.insert(libc::SYS_prlimit64, vec![SeccompRule::new(sets_anothers_limit)?]);
    Ok(rules)
}

/// Pauses each rename of this thread and its future children until the listener continues it.
pub(super) fn intercept_renames() -> io::Result<OwnedFd> {
    // seccompiler lacks `USER_NOTIF`, so compile with `Log` and patch the instructions.
    let mut filter = compile(always(RENAMES), SeccompAction::Log).map_err(io::Error::other)?;
    for instruction in
        filter.iter_mut().filter(|instruction| instruction.k == libc::SECCOMP_RET_LOG)
    {
        instruction.k = libc::SECCOMP_RET_USER_NOTIF;
    }
    // From Linux 5.19 on, a signal need not interrupt a call that is being served.
    sys::filter_with_listener(&filter, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
        .or_else(|_| sys::filter_with_listener(&filter, 0))
}

fn forbidden() -> Result<Rules, BackendError> {
    let first_argument =
        |test, value: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value as u64);
    let mut rules = always(FORBIDDEN);
    // A new user namespace would hand back every capability.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        let new_user = first_argument(
            SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER as u64),
            libc::CLONE_NEWUSER,
        )?;
        rules.insert(call, vec![SeccompRule::new(vec![new_user])?]);
    }
    let other_family =
        SOCKET_FAMILIES.iter().map(|family| first_argument(SeccompCmpOp::Ne, *family));
    rules
        .insert(libc::SYS_socket, vec![SeccompRule::new(other_family.collect::<Result<_, _>>()?)?]);
    Ok(rules)
}

fn always(calls: &[i64]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn compile(mut rules: Rules, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls under other numbers.
        const X32: i64 = 0x4000_0000;
        rules.extend(rules.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
