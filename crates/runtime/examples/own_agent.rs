use donegate_runtime::{Agent, Attempt, Claim, Harness, Task};

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Says that it is done, and mends the greeting only once the verifier disagrees.
struct Speller;

impl Agent for Speller {
    async fn attempt(&self, attempt: &Attempt) -> Result<Claim, Error> {
        if let Some(feedback) = attempt.feedback() {
            println!("The verifier says:\n{feedback}");
            let script = String::from_utf8(attempt.read("greet.sh").await?)?;
            attempt.write("greet.sh", script.replace("Helo", "Hello")).await?;
            let tried = attempt.run("sh greet.sh").await?;
            println!("It now prints {:?}", String::from_utf8(tried.stdout)?);
        }
        Ok(Claim::Finished("The greeting is right.".into()))
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let project = tempfile::tempdir()?;
    std::fs::write(project.path().join("greet.sh"), "echo Helo\n")?;
    let task = Task::new("Spell the greeting right.", project.path())
        .verify("sh greet.sh | grep -x Hello")
        .set("budget.attempts", 2);

    let harness = Harness::open().await?;
    let result = harness.run_with(&task, Speller).await?;
    for event in harness.events(result.run_id()).await? {
        println!("{:>3} {}", event.seq, event.kind);
    }
    println!("{}: {:?}", result.status(), result.changed_files());
    Ok(())
}
