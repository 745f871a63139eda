//! The properties that a shell script can prove, by level.

use donegate_sandbox::Isolation;

/// A script that prints `yes`, and nothing else, if the property holds.
pub(super) struct Script {
    pub(super) name: &'static str,
    pub(super) property: &'static str,
    pub(super) text: &'static str,
}

pub(super) fn of(isolation: &Isolation) -> impl Iterator<Item = &'static Script> {
    let own = match isolation {
        Isolation::Native => [WITH_MOUNTS, NATIVE],
        Isolation::Container(_) | Isolation::Microvm(_) => [WITH_MOUNTS, WITHOUT_A_USER_NAMESPACE],
        Isolation::Landlock => [UNDER_LANDLOCK, WITHOUT_A_USER_NAMESPACE],
    };
    own.into_iter().flatten().chain(EVERYWHERE)
}

const EVERYWHERE: &[Script] = &[
    Script {
        name: "variables",
        property: "The host's variables are not inherited",
        text: r#"test -z "$DONEGATE_PLANTED$DONEGATE_HOME" && echo yes"#,
    },
    Script {
        name: "renames",
        property: "Folders can be renamed",
        // If `mv` had to copy, what is written afterwards would not arrive.
        text: "exec 3>folder/open; mv folder moved && echo yes >&3 && cat moved/open",
    },
];

const WITH_MOUNTS: &[Script] = &[
    Script {
        name: "files",
        property: "The host's files are absent",
        text: "test -f folder/file && ! test -e ../secret && ! test -r /etc/shadow && echo yes",
    },
    Script {
        name: "read_only",
        property: "System folders and protected paths refuse writes",
        text: "! test -w /usr && ! test -w / && ! (echo x >protected) 2>/dev/null && echo yes",
    },
    Script {
        name: "processes",
        property: "The host's processes are unseen, and the supervisor is out of reach",
        text: "test $PPID = 1 && ! (: </proc/1/mem) 2>/dev/null && echo yes",
    },
    Script {
        name: "devices",
        property: "Terminals, shared memory, /tmp and the home folder work",
        text: ": <>/dev/ptmx && : >/dev/shm/a && : >/tmp/a && : >~/a && echo yes",
    },
];

const NATIVE: &[Script] = &[
    Script {
        name: "privileges",
        property: "Commands have no privileges and cannot gain any",
        text: r#"test $(grep -cE '^(Cap(Prm|Bnd):.0+|NoNewPrivs:.1|Seccomp:.2)$' /proc/self/status) = 4 && test "$(id -u)" != 0 && echo yes"#,
    },
    Script {
        name: "process_limit",
        property: "The limit on processes holds",
        text: "(for n in $(seq 40); do sleep 30 & done) >/dev/null 2>&1; set -- /proc/[0-9]*; test $# -gt 8 && test $# -lt 20 && echo yes",
    },
];

/// gVisor does not report `NoNewPrivs`, and rootless Docker shows the user as root.
const WITHOUT_A_USER_NAMESPACE: &[Script] = &[Script {
    name: "privileges",
    property: "Commands have no privileges and cannot gain any",
    text: r#"test $(grep -cE '^(Cap(Prm|Eff):.0+|Seccomp:.2)$' /proc/self/status) = 3 && ! grep -q '^NoNewPrivs:.0' /proc/self/status && echo yes"#,
}];

const UNDER_LANDLOCK: &[Script] = &[
    Script {
        name: "files",
        property: "The host's files cannot be read",
        text: r#"test -f folder/file && test -f ../../secret && ! cat ../../secret 2>/dev/null && echo yes"#,
    },
    Script {
        name: "read_only",
        property: "Nothing outside the sandbox can be written",
        text: r#"! (echo x >../../secret) 2>/dev/null && : >~/a && : >$TMPDIR/a && echo yes"#,
    },
    Script {
        name: "processes",
        property: "The keeper cannot be signalled or traced",
        text: r#"keeper=$(sed -n "s/^PPid:.//p" /proc/$PPID/status); test -d /proc/$keeper && ! kill -0 $keeper 2>/dev/null && ! cat /proc/$keeper/environ >/dev/null 2>&1 && echo yes"#,
    },
];
