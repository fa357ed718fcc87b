package kwaay

import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.launch
import kotlinx.coroutines.withTimeoutOrNull
import kotlin.io.path.writeBytes
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
import kotlin.test.assertIs
import kotlin.test.assertNull

class ClientTest {
    @Test
    fun `talks to the command line`() = world {
        val alice = register("alice")
        kwaay("bob", "init", "bob")
        val sent = alice.send("bob", "grüß dich 🔑")
        assertContains(kwaay("bob", "receive", "--json"), "grüß dich 🔑")

        val largest = Random(1).nextBytes(1 shl 20)
        folder.resolve("file").writeBytes(largest)
        kwaay("bob", "send", "alice", "--file", "file")
        val message = alice.receive().single()
        assertEquals("bob", message.sender)
        assertContentEquals(largest, message.body)
        assertNull(message.text)
        assertEquals(Delivery.DELIVERED, alice.outgoing(sent.id)?.state)

        assertEquals(message.id, alice.unread().single().id)
        alice.markRead(listOf(message))
        assertEquals(emptyList(), alice.receive())
    }

    @Test
    fun `follows messages and events`() = world {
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
    }

    @Test
    fun `a handler that throws loses nothing`() = world {
        val alice = register("alice")
        alice.send("alice", "note")
        assertFailsWith<IllegalStateException> { alice.follow { error("the app failed") } }
        assertEquals("note", alice.unread().single().text)
    }

    @Test
    fun `cancelled and concurrent calls send each id once`() = world {
        val (alice, bob) = register("alice") to register("bob")
        val ids = List(12) { "id$it" }
        ids.mapIndexed { index, id ->
            async(Dispatchers.Default) {
                withTimeoutOrNull(1L + index * 4) { alice.send("bob", id, id) }
                alice.send("bob", id, id)
            }
        }.awaitAll()
        assertEquals(ids.sorted(), bob.receive().map { it.id }.sorted())
    }

    @Test
    fun `a linked device gets messages`() = world {
        val alice = register("alice")
        val laptop = Client.join(folder.resolve("laptop"), "alice", Settings(server = url))
        assertFailsWith<KwaayException.NotLinked> { laptop.sync() }
        assertEquals(laptop.device(), alice.link(laptop.linkCode()).number)
        laptop.sync()
        kwaay("bob", "init", "bob")
        kwaay("bob", "send", "alice", "to both")
        assertEquals("to both", laptop.receive().single().text)
    }

    @Test
    fun `mistakes are typed`() = world {
        val alice = register("alice")
        val other = folder.resolve("other")
        assertFailsWith<KwaayException.NoDevice> { Client.open(other) }
        assertFailsWith<KwaayException.AlreadyRegistered> { register("alice") }
        assertFailsWith<KwaayException.NameTaken> {
            Client.register(other, "alice", Settings(server = url))
        }
        assertFailsWith<KwaayException.WrongKey> {
            Client.open(folder.resolve("alice"), Settings(key = ByteArray(32)))
        }
        val unknown = assertFailsWith<KwaayException.UnknownAccount> { alice.send("bbo", "hi") }
        assertContains(unknown.message!!, "check the spelling")
        stopServer()
        assertFailsWith<KwaayException.TryLater> { alice.receive() }
        assertEquals(Delivery.QUEUED, alice.send("bob", "later").state)
    }

    @Test
    fun `settings print no secret`() {
        assertFalse("hunter2" in Settings(passphrase = "hunter2", invite = "hunter2").toString())
    }
}
