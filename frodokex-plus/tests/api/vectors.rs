use frodokex_plus::{Kernel, ReceiverSecret, SenderSecret};
use serde_json::Value;

#[test]
fn every_kernel_matches_the_vectors() {
    let file: Value = serde_json::from_str(include_str!("../vectors.json")).unwrap();
    for kernel in Kernel::available() {
        for vector in file["vectors"].as_array().unwrap() {
            let seed = |name: &str| -> [u8; 32] {
                hex::decode(vector[name].as_str().unwrap()).unwrap().try_into().unwrap()
            };
            let (receiver, receiver_public) =
                ReceiverSecret::from_seeds_on(kernel, &[seed("receiver_seed")]).remove(0);
            let (sender, sender_public) =
                SenderSecret::from_seeds_on(kernel, &[seed("sender_seed")]).remove(0);
            let (key, ciphertext) = sender.encapsulate(&receiver_public);
            assert_eq!(vector["ciphertext"], hex::encode(ciphertext.as_bytes()));
            assert_eq!(vector["shared_key"], hex::encode(key.as_bytes()));
            assert_eq!(receiver.decapsulate_batch(&[(&sender_public, &ciphertext)]), Ok(vec![key]));
        }
    }
}
