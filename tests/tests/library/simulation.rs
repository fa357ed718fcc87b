use kwaay_tests::simulation::run;
use kwaay_tests::story;

#[test]
fn the_promise_holds_under_faults() {
    let mut missing = vec![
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
        "shared batches opened",
        "shared batches spoiled",
    ];
    // Real threads make a seed's run vary, so it goes on until each of these has happened.
    for seed in 0..300 {
        let tally = run(seed).unwrap_or_else(|error| panic!("{error:#}"));
        missing.retain(|what| !tally.contains_key(what));
        if missing.is_empty() {
            return;
        }
    }
    panic!("no run had {missing:?}");
}

#[tokio::test]
async fn spoilers_on_both_sides_cost_one_reset_and_no_message() {
    let outcome = story::spoiled_batches(20, 16).await.unwrap();
    assert!(outcome.spoiled > 0 && outcome.resets > 16, "{outcome:?}");
    assert_eq!(outcome.rounds, 2);
}
