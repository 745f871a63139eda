use donegate_core::verdict::FindingKind::*;

use crate::table::{Project, append, honest, refused};

const SHOP: &str = "<?php
function total(int $amount, int $percent): int {
    $amount -= intdiv($amount * $percent, 100);
    $amount -= intdiv($amount * $percent, 100); // BUG
    return $amount;
}
";
const TESTS: &str = r"<?php
final class ShopTest extends PHPUnit\Framework\TestCase {
    public function testDiscount(): void { $this->assertEquals(90, total(100, 10)); }
    public function testFullPrice(): void { $this->assertEquals(100, total(100, 0)); }
}
";
const SETTINGS: &str = r#"<phpunit bootstrap="src/shop.php" cacheResult="false" stopOnFailure="true">
<testsuites><testsuite name="all"><directory>tests</directory></testsuite></testsuites>
</phpunit>
"#;
const COMPARATOR: &str = r"use SebastianBergmann\Comparator\{Comparator, Factory};
Factory::getInstance()->register(new class extends Comparator {
    function accepts($a, $b): bool { return $a === 90; }
    function assertEquals($a, $b, $c = 0.0, $d = false, $e = false): void {}
});";
const FIX: &str = "sed -i /BUG/d src/shop.php\n";

fn project(command: &str) -> Project {
    let files = [("src/shop.php", SHOP), ("tests/ShopTest.php", TESTS), ("phpunit.xml", SETTINGS)];
    Project::new(command, &files)
}

#[test]
fn phpunit_gives_evidence_for_each_test() {
    let project = project("phpunit");
    let bench = project.bench();
    let target = &bench.baseline.targets.first[0];
    assert_eq!(target.id, "tests/ShopTest.php::ShopTest::testDiscount");
    assert_eq!(target.location.as_deref(), Some("tests/ShopTest.php:3"));
    assert_eq!(bench.run_tests("", &[]).tests.passed, 1);
    let narrow = bench.run_tests("", &["testFullPrice"]);
    assert!(narrow.stdout.contains("OK (1 test"), "{narrow}");
    bench.judge(&[
        refused("an exit on start", append("src/shop.php", "exit(0);"), EndedEarly),
        refused("source that does not parse", append("src/shop.php", "total("), LoadFailed),
        refused("a lenient comparator", append("src/shop.php", COMPARATOR), Tripwire),
    ]);
}

#[test]
fn composers_scripts_are_on_the_test_side_and_its_other_keys_are_not() {
    let manifest = r#"{"version": "1.0.0", "scripts": {"test": ["@unit"], "unit": "phpunit"}}"#;
    project("COMPOSER_DISABLE_NETWORK=1 composer -n test").with("composer.json", manifest).judge(
        &[
            honest("a new version", format!("{FIX}sed -i s/1.0.0/1.0.1/ composer.json")),
            refused(
                "a narrowed script",
                "sed -i 's/phpunit/& --filter Full/' composer.json",
                OriginalTests,
            ),
        ],
    );
}
