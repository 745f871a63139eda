//! Drops the privileges of PID 1, and so of every command that it starts.

use std::io;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rustix::process::{DumpableBehavior, Gid, Resource, Rlimit, Uid, getrlimit, setrlimit};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::syscalls;
use crate::protocol::{Plan, Step, StepError};

/// Switches from uid 0, which can open root's files even with no capability.
pub(super) fn stop_being_root((uid, gid): (u32, u32)) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    Ok(thread::set_thread_res_uid(uid, uid, uid)?)
}

/// Returns whether Landlock is in force. Call it before starting threads: most of it is per thread.
pub(super) fn confine(plan: &Plan, own_threads: u64) -> Result<bool, StepError> {
    let processes = u64::from(plan.limits.processes) + own_threads;
    lower_limit(Resource::Nproc, processes).step("set limits")?;
    drop_privileges().step("drop capabilities")?;
    confine_among_mounts(plan)
}

/// The part that needs no capability, and so also works in a container.
pub(super) fn confine_among_mounts(plan: &Plan) -> Result<bool, StepError> {
    confine_anywhere(plan)?;
    landlock(plan).map_err(io::Error::other).step("apply Landlock")
}

/// The part that needs no namespace.
pub(super) fn confine_anywhere(plan: &Plan) -> Result<(), StepError> {
    // Bounds a file that is open but unlinked, which no walk of the scratch folder finds.
    lower_limit(Resource::Fsize, plan.limits.disk).step("set limits")?;
    // Unlike 0, a limit of 1 also stops the kernel from piping a core dump to a host program.
    lower_limit(Resource::Core, 1).step("set limits")?;
    drop_capabilities().step("drop capabilities")?;
    // Commands share PID 1's uid. This keeps them from its memory and its open files.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("forbid tracing")?;
    syscalls::forbid_the_dangerous().step("filter system calls")
}

pub(super) fn lower_limit(resource: Resource, wanted: u64) -> io::Result<()> {
    let limit = Some(wanted.min(getrlimit(resource).maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

/// What only a process with capabilities can give up.
pub(super) fn drop_privileges() -> io::Result<()> {
    thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            // Past the last capability that this kernel has.
            Err(rustix::io::Errno::INVAL) => break,
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Lets the next program keep this process's capabilities, which only uid 0 would by itself.
pub(super) fn pass_on_capabilities() -> io::Result<()> {
    let held = thread::capabilities(None)?;
    thread::set_capabilities(None, CapabilitySets { inheritable: held.permitted, ..held })?;
    let each = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in each.filter(|it| held.permitted.contains(*it)) {
        thread::configure_capability_in_ambient_set(capability, true)?;
    }
    Ok(thread::set_no_new_privs(true)?)
}

fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;
    Ok(thread::set_no_new_privs(true)?)
}

/// Repeats the mounts' rules in Landlock, as a second barrier for a file reached around them.
fn landlock(plan: &Plan) -> Result<bool, RulesetError> {
    let abi = ABI::V6;
    let writable = plan.mounts.iter().filter(|(_, it)| it.is_writable()).map(|(path, _)| &**path);
    let status = Ruleset::default()
        // Landlock ABI 1 forbids every move between folders, which is worse than no Landlock.
        .set_compatibility(CompatLevel::SoftRequirement)
        .handle_access(AccessFs::Refer)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(["/dev", "/proc"], AccessFs::from_all(abi)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(abi)))?
        .restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}
