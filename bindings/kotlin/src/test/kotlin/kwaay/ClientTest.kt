package kwaay

import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.withTimeoutOrNull
import kotlin.io.path.readBytes
import kotlin.io.path.writeBytes
import kotlin.random.Random
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse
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

        assertEquals(message, alice.unread().single())
        alice.markRead(listOf(message))
        assertEquals(emptyList(), alice.receive())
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
    fun `a post to many has a state for each member`() = world {
        val (alice, bob) = register("alice") to register("bob")
        val sent = alice.sendToMany(listOf("bob", "nobody"), "team", "hello")
        val failed = Member("nobody", Delivery.FAILED, Cause.UNKNOWN_ACCOUNT, null)
        val reached = Member("bob", Delivery.SENT, null, bob.status().accountCode)
        assertEquals(listOf(reached, failed), sent.members)
        val message = bob.receive().single()
        assertEquals("team" to listOf("bob", "nobody"), message.conversation to message.members)
        assertEquals(Events(emptyList(), omitted = 1u), alice.eventsUpTo(0u))
    }

    @Test
    fun `files travel with progress`() = world {
        val (alice, bob) = register("alice") to register("bob")
        val content = Random(1).nextBytes(600_000)
        val files = listOf(Upload(folder.resolve("a.png").apply { writeBytes(content) }.toString()))
        val (up, down) = mutableListOf<Progress>() to mutableListOf<Progress>()
        val draft = Draft(listOf("bob"), byteArrayOf(), contentType = "photo", attachments = files)
        alice.send(draft) { up += it }

        val message = bob.receive().single()
        val file = message.attachments.single()
        assertEquals("photo" to "image/png", message.contentType to file.mediaType)
        assertFalse(file.handle in file.toString())
        val saved = bob.download(file.handle, folder.resolve("saved")) { down += it }
        assertContentEquals(content, saved.readBytes())
        assertEquals(List(2) { Progress(file.length, file.length) }, listOf(up.last(), down.last()))
        assertFailsWith<KwaayException.InvalidArgument> { bob.download("junk", folder) }
    }

    @Test
    fun `a queued message can be cancelled`() = world {
        val alice = register("alice")
        stopServer()
        val sent = alice.send("bob", "regretted")
        assertEquals(Delivery.QUEUED to Cause.UNREACHABLE, sent.state to sent.reason)
        assertEquals(Cause.CANCELLED, alice.cancel(sent.id).reason)
    }

    @Test
    fun `the key changes, and a proxy and a suite are set`() = world {
        val home = folder.resolve("alice")
        val alice = Client.register(home, "alice", Settings(server = url, suite = Suite.COMPACT))
        alice.changeKey(passphrase = "right")
        assertFailsWith<KwaayException.WrongKey> { Client.open(home) }
        assertEquals("alice", Client.open(home, Settings(passphrase = "right")).name())
        register("bob")
        val mismatch = assertFailsWith<KwaayException.SuiteMismatch> { alice.send("bob", "hi") }
        assertContains(mismatch.message, "compact")

        stopServer()
        val proxied = Client.open(home, Settings(passphrase = "right", proxy = url))
        assertEquals(Fault.PROXY, assertFailsWith<KwaayException> { proxied.sync() }.fault)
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
        assertEquals("there is no account bbo on this server; check the spelling", unknown.message)
        assertEquals(Fault.UNKNOWN_ACCOUNT, unknown.fault)
        stopServer()
        assertFailsWith<KwaayException.TryLater> { alice.receive() }
    }

    @Test
    fun `settings print no secret`() {
        val settings = Settings(passphrase = "hunter2", invite = "hunter2", proxy = "hunter2")
        assertFalse("hunter2" in settings.toString())
    }
}
