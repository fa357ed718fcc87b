package kwaay

import kotlin.io.path.listDirectoryEntries
import kotlin.io.path.nameWithoutExtension
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertTrue

/** `scripts/test-bindings` copies each Kotlin block of the docs into a package of its own. */
class DocsTest {
    @Test
    fun `every program in the docs runs`() {
        val blocks = built.resolve("kotlin-docs").listDirectoryEntries()
        assertTrue(blocks.isNotEmpty())
        val java = "${System.getProperty("java.home")}/bin/java"
        val classes = System.getProperty("java.class.path")
        for (name in blocks.map { it.nameWithoutExtension }) {
            world {
                val main = "${name.lowercase()}.${name}Kt"
                assertContains(output(java, "-cp", classes, "-Dkwaay.server=$url", main), "Hello")
            }
        }
    }
}
