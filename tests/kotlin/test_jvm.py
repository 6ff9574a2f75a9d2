"""The JUnit tests of bindings/kotlin/core, under -Xcheck:jni."""

import shutil
from pathlib import Path

import pytest

from tests.kotlin.jvm import class_path, classes_under, compile_java, java, jdk, junit

FIXED_HEAP = ["-Xms64m", "-Xmx64m", "-XX:+AlwaysPreTouch"]


@pytest.mark.parametrize("name", classes_under("core"))
def test_junit(name, models, lodger_bin):
    junit(class_path("core"), [name], *FIXED_HEAP, f"-Dmodels={models}", f"-Dcommand={lodger_bin}")


def test_a_jni_warning_would_fail_these_tests(tmp_path, shared_library):
    include = Path(shutil.which(jdk("javac"))).resolve().parents[1] / "include"
    library = shared_library(
        tmp_path / "libcareless.so",
        """
        #include <jni.h>
        void Java_Careless_call(JNIEnv* env, jclass type) {
          (*env)->CallStaticVoidMethod(env, type, (*env)->GetStaticMethodID(env, type, "nothing", "()V"));
          (*env)->NewByteArray(env, 1); /* with no look for an exception */
        }
        """,
        *(f"-I{header.parent}" for header in include.rglob("jni*.h")),
    )
    source = """
        class Careless {
          static native void call();
          static void nothing() {}
          public static void main(String[] arguments) { System.load(arguments[0]); call(); }
        }
    """
    with pytest.raises(AssertionError, match="The JVM warned about JNI"):
        java("-cp", compile_java(tmp_path, "Careless", source), "Careless", library)
