use frodokex_plus::*;

use crate::rng;

#[test]
fn every_kernel_runs_on_a_small_stack() {
    let work = || {
        for kernel in Kernel::available() {
            let (secret, receiver) = ReceiverSecret::from_seeds_on(kernel, &[[1; 32]]).remove(0);
            let (sender_secret, sender) =
                SenderSecret::from_seeds_on(kernel, &[[2; 32]; 11]).remove(0);
            let sender = SenderPublic::from_bytes(sender.as_bytes()).unwrap();
            let (key, ciphertext) = sender_secret.encapsulate(&receiver);
            assert_eq!(secret.decapsulate_batch(&[(&sender, &ciphertext)]), Ok(vec![key]));
            simulate(&sender, &mut rng(1));
        }
    };
    std::thread::Builder::new().stack_size(256 * 1024).spawn(work).unwrap().join().unwrap();
}
