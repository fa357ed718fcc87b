use kwaay_split_kem::*;

use crate::rng;

fn every_kernel_runs_on_a_small_stack<S: Scheme>() {
    let work = || {
        for kernel in S::kernels() {
            let (secret, receiver) =
                ReceiverSecret::<S>::from_seeds_on(kernel, &[[1; 32]]).remove(0);
            let (sender_secret, sender) =
                SenderSecret::<S>::from_seeds_on(kernel, &[[2; 32]; 11]).remove(0);
            let sender = SenderPublic::<S>::from_bytes(sender.as_bytes()).unwrap();
            let (key, ciphertext) = sender_secret.encapsulate(&receiver);
            assert_eq!(secret.decapsulate_batch(&[(&sender, &ciphertext)]), Ok(vec![key]));
            simulate(&sender, &mut rng(1));
        }
    };
    std::thread::Builder::new().stack_size(256 * 1024).spawn(work).unwrap().join().unwrap();
}

for_each_scheme!(every_kernel_runs_on_a_small_stack,);
