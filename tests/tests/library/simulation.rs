use kwaay_tests::simulation::{Tally, run};
use kwaay_tests::story;

#[test]
fn the_promise_holds_under_faults() {
    let mut total = Tally::new();
    // In the last two, a late request reveals a restore in the middle of a call.
    for seed in (0..24).chain([434, 7494]) {
        total.extend(run(seed).unwrap_or_else(|error| panic!("{error:#}")));
    }
    for what in [
        "answers dropped",
        "calls overtaken",
        "crashes",
        "device restores",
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
