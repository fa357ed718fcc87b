package kwaay

import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith

class HandshakeTest {
    @Test
    fun `each secret works once`() {
        val (alice, bob) = Party("alice") to Party("bob")
        val (sending, receiving) = alice.senderPrekey() to bob.receiverPrekey()
        val sent = alice.send(sending, bob.peer(), receiving.prekey())
        val key = bob.receive(receiving, "alice", sent.handshake)
        assertEquals(alice.peer(), key.peer())

        val message = Session(sent.key).encrypt("hello".encodeToByteArray())
        val session = Session(key)
        assertEquals("hello", session.decrypt(message).decodeToString())

        assertFailsWith<KwaayException.Decrypt> { session.decrypt(message) }
        assertFailsWith<KwaayException.Spent> { Session(key) }
        assertFailsWith<KwaayException.Spent> { bob.receive(receiving, "alice", sent.handshake) }
        assertFailsWith<KwaayException.Spent> {
            alice.send(sending, bob.peer(), receiving.prekey())
        }
    }
}
