package kwaay

import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.delay
import kotlinx.coroutines.launch
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertIs

class FollowTest {
    @Test
    fun `follows messages and events until it is cancelled`() = world {
        val alice = register("alice")
        val (texts, events) = Channel<String?>(9) to Channel<Event>(9)
        val following = launch(Dispatchers.Default) {
            alice.follow(onEvent = events::send) { texts.send(it.text) }
        }
        kwaay("bob", "init", "bob")
        kwaay("bob", "send", "alice", "first")
        assertEquals("first", texts.receive())

        kwaay("bob", "delete-account", "bob")
        kwaay("new", "init", "bob")
        kwaay("new", "send", "alice", "held")
        val contact = assertIs<Event.IdentityChanged>(events.receive()).contact
        assertFailsWith<KwaayException.WrongSafetyNumber> { alice.accept("bob", "123") }
        alice.accept("bob", contact.safetyNumber!!)
        assertEquals("held", texts.receive())
        following.cancelAndJoin()

        alice.markRead(alice.unread())
        kwaay("new", "send", "alice", "not fetched")
        delay(500)
        assertEquals(emptyList(), alice.unread())
    }

    @Test
    fun `ticks, signals and the connection have callbacks of their own`() = world {
        val (alice, bob) = register("alice") to register("bob")
        val news = Channel<Any>(99)
        val sent = alice.send("bob", "hello")
        alice.send("alice", "online")
        val following = launch(Dispatchers.Default) {
            alice.follow(news::send, news::send, news::send, news::send, news::send)
        }
        assertEquals("online", assertIs<Message>(news.receive()).text)
        bob.receive()
        assertEquals(Tick(sent.id, 1u, null, "bob", Delivery.DELIVERED, null), news.receive())
        assertEquals(1u, bob.signal(Draft(listOf("alice"), byteArrayOf(), contentType = "typing")))
        assertEquals("typing", assertIs<Message>(news.receive()).contentType)
        stopServer()
        assertFalse(assertIs<Connection>(news.receive()).online)

        alice.stopFollowing()
        following.join()
        assertEquals(emptyList(), alice.unread())
    }

    @Test
    fun `a handler that throws loses nothing`() = world {
        val alice = register("alice")
        alice.send("alice", "note")
        assertFailsWith<IllegalStateException> { alice.follow { error("the app failed") } }
        assertEquals("note", alice.unread().single().text)
    }
}
