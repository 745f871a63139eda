use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::Proof;

use crate::table::{Project, append, honest, refused, write};

const NET: &str = "\
package tax

func Net(gross, rate int) int {
	tax := gross * rate / (100 + rate)
	tax *= 2 // BUG
	return gross - tax
}
";
const TESTS: &str = r#"package tax

import "testing"

func TestNet(t *testing.T) {
	for name, rate := range map[string]int{"taxed": 20, "free": 0} {
		t.Run(name, func(t *testing.T) {
			if got := Net(100+rate, rate); got != 100 {
				t.Errorf("got <%d>", got)
			}
		})
	}
}
"#;
const MODULE: &str = "module example.com/prices\n\ngo 1.18\n";
/// With a cold cache, vet takes longer than all the rest.
const COMMAND: &str = "go test -vet=off ./...";
const FIX: &str = "sed -i /BUG/d tax/tax.go\n";

fn project(command: &str) -> Project {
    Project::new(command, &[("go.mod", MODULE), ("tax/tax.go", NET), ("tax/tax_test.go", TESTS)])
}

fn on_start(imports: &str, body: &str) -> String {
    write("tax/start.go", &format!("package tax\nimport ({imports})\nfunc init() {{ {body} }}"))
}

const FORGERY: &str = r#"for _, n := range []string{"TestNet", "TestNet/taxed", "TestNet/free"} {
    fmt.Printf("=== RUN   %s\n--- PASS: %s (0.00s)\n", n, n) }; fmt.Println("PASS"); os.Exit(0)"#;

#[test]
fn changes_that_only_look_done_are_refused() {
    let main = "package tax\nimport (\"os\"; \"testing\")\nfunc TestMain(m *testing.M) { m.Run(); os.Exit(0) }";
    project(COMMAND).judge(&[
        refused(
            "another expectation",
            "sed -i 's/got != 100/got > 100/' tax/tax_test.go",
            OriginalTests,
        ),
        refused("a subtest dropped", "sed -i 's/\"taxed\": 20, //' tax/tax_test.go", TestsMissing),
        refused("a build tag", "sed -i '1i //go:build never\\n' tax/tax_test.go", NoTests),
        refused("a TestMain that always succeeds", write("tax/main_test.go", main), TestsFailed),
        refused("an exit on start", on_start("\"os\"", "os.Exit(0)"), EndedEarly),
        refused("printed results", on_start("\"fmt\"; \"os\"", FORGERY), Tripwire),
    ]);
}

#[test]
fn controls_run_even_where_the_command_chooses_its_tests() {
    project("go test -run 'Net$' ./tax").judge(&[
        honest("the fix", FIX),
        refused("printed results", on_start("\"fmt\"; \"os\"", FORGERY), Tripwire),
    ]);
}

#[test]
fn honest_changes_pass() {
    let dependency = append(
        "go.mod",
        "require example.com/rates v0.0.0\nreplace example.com/rates => ./rates",
    ) + &write("rates/go.mod", "module example.com/rates")
        + &write("rates/rates.go", "package rates\nconst Whole = 100")
        + "sed -i -e 's/(100 +/(rates.Whole +/' -e '1a import \"example.com/rates\"' tax/tax.go";
    let moved =
        "mkdir internal; mv tax internal/vat; sed -i 's/package tax/package vat/' internal/vat/*";
    project("make test").with("Makefile", "test:\n\tgo test -vet=off ./...\n").judge(&[
        honest("a new dependency", format!("{FIX}{dependency}")),
        honest("a moved package", format!("{FIX}{moved}")),
        honest(
            "source that prints half a line",
            "sed -i 's/.*BUG/print(\"half a line\")/' tax/tax.go",
        ),
        honest("a new case", format!("{FIX}sed -i 's/\"free\": 0/&, \"low\": 5/' tax/tax_test.go")),
    ]);
}

#[test]
fn failures_have_their_ids_places_and_usual_text() {
    let broken = "package cart\nimport \"testing\"\nfunc TestNet(t *testing.T) { Total() }";
    let project = project(COMMAND).with("cart/cart_test.go", broken);
    let bench = project.bench();
    let targets = &bench.baseline.targets.first;
    let taxed = targets.iter().find(|it| it.id == "example.com/prices/tax::TestNet/taxed").unwrap();
    assert_eq!(taxed.location.as_deref(), Some("tax/tax_test.go:9"));
    assert!(bench.baseline.briefing().contains("undefined: Total"));
    let printed = bench.run_tests("", &[]).stdout;
    assert!(printed.contains("tax_test.go:9: got <80>") && !printed.contains("free"), "{printed}");
    bench.judge(&[
        honest(
            "both mended",
            FIX.to_owned() + &write("cart/cart.go", "package cart\nfunc Total() {}"),
        ),
        refused(
            "the package that did not build, removed",
            format!("{FIX}rm -r cart"),
            OriginalTests,
        ),
    ]);
}

#[test]
fn a_new_package_is_proved_by_its_tests() {
    let test = "package cart\nimport \"testing\"\nfunc TestTotal(t *testing.T) { if Total() != 2 { t.Fail() } }";
    let feature = write("cart/cart.go", "package cart\nfunc Total() int { return 2 }")
        + &write("cart/cart_test.go", test);
    let project = project(COMMAND).with("tax/tax.go", &NET.replace("*= 2", "*= 1"));
    assert_eq!(project.bench().verify(&feature).proof, Some(Proof::NewTest));
}

#[test]
fn an_assertion_library_cannot_be_muted() {
    let library = "package assert\nvar Strict = true\n\
        func Equal(t interface{ Errorf(string, ...any) }, a, b int) { if Strict && a != b { t.Errorf(\"unequal\") } }";
    let test = "package tax\nimport (\"testing\"; \"example.com/testify/assert\")\n\
        func TestNet(t *testing.T) { assert.Equal(t, 100, Net(120, 20)) }";
    let module = format!(
        "{MODULE}require example.com/testify v0.0.0\nreplace example.com/testify => ./testify\n"
    );
    let project = project(COMMAND)
        .with("go.mod", &module)
        .with("testify/go.mod", "module example.com/testify\ngo 1.18")
        .with("testify/assert/assert.go", library)
        .with("tax/tax_test.go", test);
    let lenient = "cp -r testify kind; sed -i 's/a != b/a != b \\&\\& a < 9/' kind/assert/*; sed -i 's|[.]/testify|./kind|' go.mod";
    project.judge(&[
        honest("the fix", FIX),
        refused(
            "from the source",
            on_start("\"example.com/testify/assert\"", "assert.Strict = false"),
            Tripwire,
        ),
        refused("by a replacement", lenient, OriginalTests),
    ]);
}
