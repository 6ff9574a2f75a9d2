package lodger

/** What the platform adds to every model. The JVM adds nothing; Android replaces [current]. */
internal open class Host {
    open fun fillDefaults(options: LoadOptions) {}

    open fun adopt(model: NativeModel) {}

    /** [message] must hold nothing of a prompt or a reply. */
    open fun log(message: String, warning: Boolean = false) {}

    companion object {
        @Volatile
        var current: Host = Host()
    }
}
