use kwaay_tests::simulation::{Tally, run};
use kwaay_tests::story;

#[test]
fn the_promise_holds_under_faults() {
    let mut total = Tally::new();
    for seed in 0..24 {
        total.extend(run(seed).unwrap_or_else(|error| panic!("{error:#}")));
    }
    for what in [
        "answers dropped",
        "calls overtaken",
        "crashes",
        "decisions",
        "disk images restored",
        "files downloaded",
        "folders restored",
        "identities accepted",
        "ids used again",
        "pairs of devices compared",
        "processes overlapping",
        "unlinks",
        "prekeys checked",
        "requests delayed",
        "runs checked for order",
        "server restores",
        "shared batches opened",
        "shared batches spoiled",
    ] {
        assert!(total.contains_key(what), "no run had {what}");
    }
}

#[tokio::test]
async fn spoilers_on_both_sides_cost_one_reset_and_no_message() {
    let outcome = story::spoiled_batches(20, 16).await.unwrap();
    assert!(outcome.spoiled > 0 && outcome.resets > 16, "{outcome:?}");
    assert_eq!(outcome.rounds, 2);
}
