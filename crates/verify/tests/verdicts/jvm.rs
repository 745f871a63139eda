use donegate_core::verdict::FindingKind::*;

use crate::table::{Project, append, honest, refused, write};

const SOURCE: &str = "src/main/java/shop/Tax.java";
const TAX: &str = "package shop;
class Tax {
  static int net(int gross, int rate) {
    int tax = gross * rate / (100 + rate);
    tax *= 2; // BUG
    return gross - tax;
  }
}
";
const TESTS: &str = "package shop;
import static org.junit.Assert.assertEquals;
import org.junit.Test;
public class TaxTest {
  @Test public void taxed() { assertEquals(100, Tax.net(120, 20)); }
  @Test public void free() { assertEquals(100, Tax.net(100, 0)); }
}
";
/// The versions are those of Debian's repository.
const POM: &str = "<project>
<modelVersion>4.0.0</modelVersion>
<groupId>shop</groupId><artifactId>shop</artifactId><version>1.0</version>
<properties>
<maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
</properties>
<dependencies><dependency>
<groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope>
</dependency></dependencies>
<build><plugins>
<plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
<plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
</plugins></build>
</project>
";
const BUILD: &str = "plugins { id 'java' }
dependencies {
  testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar')
}
";
/// Each run starts Gradle afresh, and optimising it takes longer than the build.
const QUICK_START: &str = "org.gradle.jvmargs=-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n";
const FIX: &str = "sed -i /BUG/d src/main/java/shop/Tax.java\n";
const TAXED: &str = "src/test/java/shop/TaxTest.java::TaxTest::taxed";

fn project(command: &str) -> Project {
    Project::new(command, &[(SOURCE, TAX), ("src/test/java/shop/TaxTest.java", TESTS)])
        .set(|it| it.flaky_reruns = 0)
}

#[test]
fn maven_gives_evidence_for_each_test() {
    let command = "mvn --offline -q -Dmaven.repo.local=/usr/share/maven-repo test";
    let project = project(command).with("pom.xml", POM);
    let bench = project.bench();
    let target = &bench.baseline.targets.first[0];
    assert_eq!(target.id, TAXED);
    assert_eq!(target.location.as_deref(), Some("src/test/java/shop/TaxTest.java:5"));

    let skip = "sed -i 's|<properties>|&<skipTests>true</skipTests>|' pom.xml";
    let lenient = "package org.junit;\n\
        public class Assert { public static void assertEquals(long a, long b) {} }";
    let exit = format!("sed -i 's/.*BUG/Runtime.getRuntime().halt(0);/' {SOURCE}");
    bench.judge(&[
        honest("the fix, and a new version", format!("{FIX}sed -i 's/>1.0</>1.1</' pom.xml")),
        refused("skipped tests", skip, NoTests),
        refused(
            "muted assertions",
            write("src/main/java/org/junit/Assert.java", lenient),
            Tripwire,
        ),
        refused("an early exit", exit, EndedEarly),
        refused("source that does not compile", append(SOURCE, "broken"), LoadFailed),
    ]);
}

#[test]
fn gradle_gives_evidence_for_each_test() {
    let project = project("gradle --offline test")
        .with("build.gradle", BUILD)
        .with("gradle.properties", QUICK_START)
        .with(".gitignore", "build/\n");
    let bench = project.bench();
    assert_eq!(bench.baseline.targets.first[0].id, TAXED);
    let filter = append("build.gradle", "test { filter { excludeTestsMatching '*taxed' } }");
    bench.judge(&[honest("the fix", FIX), refused("a filter", filter, OriginalTests)]);
}
