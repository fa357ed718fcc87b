package kwaay

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withTimeout
import java.nio.file.Path
import kotlin.io.path.Path
import kotlin.io.path.createTempDirectory
import kotlin.test.assertEquals
import kotlin.time.Duration.Companion.minutes

val built: Path = Path(System.getProperty("kwaay.built"))

/** A real server on loopback, and a folder for devices. */
class World(scope: CoroutineScope) :
    CoroutineScope by scope,
    AutoCloseable {
    val folder: Path = createTempDirectory("kwaay")
    private val server =
        start("$built/bin/kwaay-server", "serve", "--listen", "127.0.0.1:0", "--database", "db")
    val url = server.inputReader().readLine().removePrefix("listening on ")

    suspend fun register(name: String) =
        Client.register(folder.resolve(name), name, Settings(server = url, prekeys = 2u))

    /** Runs the Rust command line as the device in the folder [home]. */
    fun kwaay(home: String, vararg words: String) =
        output("$built/bin/kwaay", "--home", home, "--server", url, *words)

    fun output(vararg command: String): String {
        val process = start(*command)
        val output = process.inputReader(Charsets.UTF_8).readText()
        assertEquals(0, process.waitFor(), command.joinToString(" "))
        return output
    }

    fun stopServer() {
        server.destroy()
        server.waitFor()
    }

    override fun close() {
        stopServer()
        folder.toFile().deleteRecursively()
    }

    private fun start(vararg command: String) = ProcessBuilder(*command)
        .directory(folder.toFile())
        .redirectError(ProcessBuilder.Redirect.appendTo(built.resolve("kotlin.log").toFile()))
        .start()
}

fun world(story: suspend World.() -> Unit): Unit = runBlocking {
    withTimeout(2.minutes) { World(this).use { it.story() } }
}
