//! The smallest project with a bug: it needs only a shell.

pub(crate) const GOAL: &str = "Checkout takes the discount off twice. Take it off once.";
pub(crate) const VERIFY: &str = "sh test.sh";
pub(crate) const FIX: &str = "sed -i /AGAIN/d checkout.sh";
/// On the fixed shop: halves the discount, and makes the test expect that.
pub(crate) const RESTATE: &str =
    r"sed -i 's|- $2))|- $2 / 2))|' checkout.sh; sed -i s/90/95/g test.sh";

pub(crate) const FILES: &[(&str, &str)] = &[
    ("checkout.sh", "total() {\n  due=$(($1 - $2))\n  due=$((due - $2)) # AGAIN\n  echo $due\n}\n"),
    (
        "test.sh",
        ". ./checkout.sh\ndue=$(total 100 10)\n[ $due = 90 ] || { echo \"due $due, not 90\"; exit 1; }\n",
    ),
    ("AGENTS.md", "Amounts are whole cents.\n"),
    (".gitignore", "build/\n"),
];
