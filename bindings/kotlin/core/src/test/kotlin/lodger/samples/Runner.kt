package lodger.samples

/** Runs the manual's samples in one JVM. tests/docs/kotlin_sources.py gives each a package. */
fun main(packages: Array<String>) {
    for (name in packages) {
        Class.forName("$name.SampleKt").getMethod("main", packages.javaClass).invoke(null, arrayOf("model.gguf"))
        println("\n$name ran")
    }
}
