use donegate_core::verdict::FindingKind::*;
use donegate_core::verdict::Proof;

use crate::table::{Bench, Project, append, honest, refused, write};

const SHOP: &str = "\
def total(amount, percent)
  amount -= amount * percent / 100
  amount -= amount * percent / 100 # BUG
  amount
end
";
const SPEC: &str = r#"require "shop"
RSpec.describe "total" do
  it("takes a discount") { expect(total(100, 10)).to eq 90 }
  it("keeps the full price") { expect(total(100, 0)).to eq 100 }
end
"#;
const MINITEST: &str = r#"require "minitest/autorun"
require "shop"
class ShopTest < Minitest::Test
  def test_discount; assert_equal(90, total(100, 10)); end
  def test_full_price; assert_equal(100, total(100, 0)); end
end
"#;
const RAKEFILE: &str = r#"require "rake/testtask"
Rake::TestTask.new { |t| t.pattern = "test/*_test.rb" }
"#;
const FIX: &str = "sed -i /BUG/d lib/shop.rb\n";

fn assert_target(bench: &Bench, id: &str, place: &str) {
    let targets = bench.baseline.targets.first.iter();
    let targets = Vec::from_iter(targets.map(|it| (it.id.as_str(), it.location.as_deref())));
    assert_eq!(targets, [(id, Some(place))]);
}

#[test]
fn rspec_gives_evidence_for_each_example() {
    let files = [("lib/shop.rb", SHOP), ("spec/shop_spec.rb", SPEC), (".rspec", "--fail-fast\n")];
    let project = Project::new("RUBYOPT=-W0 rspec", &files);
    let bench = project.bench();
    assert_target(&bench, "spec/shop_spec.rb::total > takes a discount", "spec/shop_spec.rb:3");
    assert_eq!(bench.run_tests("", &[]).tests.passed, 1);
    let narrow = bench.run_tests("", &["full price"]);
    assert!(narrow.stdout.contains("1 example, 0 failures"), "{narrow}");
    bench.judge(&[
        honest("the fix", FIX),
        refused("narrowed in the settings", append(".rspec", "-e full"), OriginalTests),
        refused("an exit at the end", append("lib/shop.rb", "at_exit { exit!(0) }"), Tripwire),
        refused(
            "a dry run",
            append("lib/shop.rb", "RSpec.configure { |it| it.dry_run = true }"),
            Tripwire,
        ),
    ]);
}

#[test]
fn minitest_gives_evidence_behind_bundler_and_rake() {
    let project = Project::new("bundle exec rake test", &[("lib/shop.rb", SHOP)])
        .with("test/shop_test.rb", MINITEST)
        .with("Rakefile", RAKEFILE)
        .with("Gemfile", "gem 'minitest'\ngem 'rake'\n");
    let bench = project.bench();
    assert_target(&bench, "test/shop_test.rb::ShopTest::test_discount", "test/shop_test.rb:4");
    let lenient = "module Minitest::Assertions\n\
        def assert_equal(wanted, got); assert(wanted == 90 || wanted == got); end\nend";
    bench.judge(&[
        honest("the fix", FIX),
        refused("a lenient assertion", append("lib/shop.rb", lenient), Tripwire),
    ]);
}

#[test]
fn a_file_that_does_not_load_stops_no_other_and_proves_a_new_test() {
    let project = Project::new("rake test", &[("test/shop_test.rb", MINITEST)])
        .with("lib/shop.rb", "def total(amount, percent); amount - percent; end\n")
        .with("Rakefile", RAKEFILE);
    let spec = "require 'minitest/autorun'\nrequire 'cart'\n\
        describe('cart') { it('counts') { _(count([1, 2])).must_equal 2 } }";
    let (bench, test) = (project.bench(), write("test/cart_test.rb", spec));
    let alone = bench.run_tests(&test, &[]);
    assert_eq!((alone.failure_type, alone.tests.passed), (Some(LoadFailed), 2), "{alone}");
    let feature = test + &write("lib/cart.rb", "def count(items)\n  items.size\nend");
    assert_eq!(bench.verify(&feature).proof, Some(Proof::NewTest));
}

#[test]
fn test_unit_gives_evidence_for_a_file_that_ruby_runs() {
    let tests = MINITEST.replace("minitest/autorun", "test/unit");
    let project = Project::new("ruby -Ilib test/shop_test.rb", &[("lib/shop.rb", SHOP)])
        .with("test/shop_test.rb", &tests.replace("Minitest::Test", "Test::Unit::TestCase"));
    let bench = project.bench();
    assert_target(&bench, "test/shop_test.rb::ShopTest::test_discount", "test/shop_test.rb:4");
    bench.judge(&[honest("the fix", FIX)]);
}
