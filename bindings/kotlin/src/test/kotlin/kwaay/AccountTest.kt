package kwaay

import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue

class AccountTest {
    private suspend fun World.joinAlice() =
        Client.join(folder.resolve("laptop"), "alice", Settings(server = url, label = "Laptop"))

    @Test
    fun `a linked device gets trust and messages, and leaves its own behind`() = world {
        val (phone, bob) = register("alice") to register("bob")
        phone.markVerified("bob", phone.verify("bob").safetyNumber!!)
        val laptop = joinAlice()
        assertFailsWith<KwaayException.NotLinked> { laptop.sync() }
        assertEquals(laptop.device(), phone.link(laptop.linkCode()).number)
        phone.setLabel(1u, "Phone")
        laptop.sync()
        assertTrue(laptop.contacts().single().verified)
        assertEquals(listOf("Phone", "Laptop"), laptop.status().devices.map { it.label })
        bob.send("alice", "to both")
        assertEquals("to both", laptop.receive().single().text)

        val sent = laptop.send("bob", "from the laptop")
        laptop.flush()
        phone.unlink(laptop.device())
        val removed = assertFailsWith<KwaayException.UnknownDevice> { laptop.sync() }
        assertEquals(Fault.UNLINKED, removed.fault)
        assertEquals(sent.id, phone.resendFrom(laptop.device()).single().id)
    }

    @Test
    fun `a device can go on without its account`() = world {
        val (phone, laptop) = register("alice") to joinAlice()
        phone.link(laptop.linkCode())
        laptop.reset()
        laptop.unlink(phone.device())
        register("bob").send("alice", "held")
        assertEquals(emptyList(), laptop.receive())
        assertContains(laptop.events(), Event.AwaitingAccount)
        laptop.proceedWithoutAccount()
        assertEquals("held", laptop.receive().single().text)
    }
}
