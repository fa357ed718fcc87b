package kwaay

import kotlin.random.Random
import kotlin.system.measureNanoTime

/** The Kotlin half of `bindings/time`. */
fun main() = world {
    val (alice, bob) = register("alice") to register("bob")
    val (sender, receiver) = Party("alice") to Party("bob")
    val secret = receiver.receiverPrekey()
    val sent = sender.send(sender.senderPrekey(), receiver.peer(), secret.prekey())
    val sending = Session(sent.key)
    val receiving = Session(receiver.receive(secret, "alice", sent.handshake))

    for (size in listOf(100, 1 shl 20)) {
        val body = Random.nextBytes(size)
        report("client", size, rounds = 30) {
            alice.send("bob", body)
            val messages = bob.receive()
            check(messages.single().body.contentEquals(body))
            bob.markRead(messages)
        }
        report("ratchet", size, rounds = 300) {
            check(receiving.decrypt(sending.encrypt(body)).contentEquals(body))
        }
    }
}

private inline fun report(layer: String, size: Int, rounds: Int, step: () -> Unit) {
    val times = List(2 * rounds) { measureNanoTime(step) }.drop(rounds).sorted()
    println("Kotlin  %-8s %8d bytes %9.3f ms".format(layer, size, times[rounds / 2] / 1e6))
}
