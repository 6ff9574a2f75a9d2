# The JNI bridge finds these by name. The other members of the class, and the rest of the library, may be shrunk.
-keep class lodger.NativeModel {
    native <methods>;
    static void raise(int, byte[]);
}

# So that a crash report names the kind of error.
-keepnames class lodger.LodgerException*
