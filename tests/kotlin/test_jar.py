"""What `make kotlin` leaves in dist/, used from outside the checkout."""

import json
import os
import platform
import re
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import ROOT
from tests.docs.pages import all_blocks
from tests.kotlin.jvm import BINDINGS, BUILD, class_path, compile_java, java, succeeds
from tools.fixtures.kotlin_api import public_members

PROBES = """
    import java.io.File;
    import java.net.URL;
    import java.net.URLClassLoader;
    import java.util.ArrayList;
    import java.util.concurrent.CompletableFuture;
    import lodger.*;

    class Doctor {
      public static void main(String[] arguments) {
        if (Boolean.getBoolean("asAndroid")) System.setProperty("java.vm.name", "Dalvik");
        System.out.println(AsyncLodger.doctor().join().getOk());
        AsyncLodger.load(ModelSource.of(arguments[0])).handle((model, error) -> {
          System.out.println(error != null ? error : "loaded");
          return null;
        }).join();
      }
    }

    class Loaders {
      public static void main(String[] paths) throws Exception {
        URL[] urls = new URL[paths.length];
        for (int index = 0; index < urls.length; index++) urls[index] = new File(paths[index]).toURI().toURL();
        var reports = new ArrayList<CompletableFuture<?>>();
        for (int index = 0; index < 3; index++) {
          var loader = new URLClassLoader(urls, ClassLoader.getPlatformClassLoader());
          reports.add((CompletableFuture<?>) loader.loadClass("lodger.AsyncLodger").getMethod("doctor").invoke(null));
        }
        reports.forEach(report -> System.out.println(report.join().toString().replace('\\n', ' ')));
      }
    }
"""


class App:
    """A folder with a copy of dist/, the manual's Java program, and a temporary folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.jar = shutil.copy(next((ROOT / "dist").glob("lodger-*.jar")), folder)
        self.dependencies = [str(path) for path in shutil.copytree(ROOT / "dist/lib", folder / "lib").iterdir()]
        self.path = os.pathsep.join([self.jar, *self.dependencies])
        self.temporary = folder / "tmp Žé"
        self.temporary.mkdir()
        example = next(block.text for block in all_blocks() if "public class Chat" in block.text)
        self.classes = compile_java(folder / "classes", "Chat", example, self.path)
        compile_java(self.classes, "Probes", PROBES, self.path)

    def run(self, *arguments, **environment):
        options = [f"-Djava.io.tmpdir={self.temporary}", "-cp", f"{self.classes}{os.pathsep}{self.path}"]
        output = succeeds(java(*options, *arguments, environment=environment, cwd=self.folder))
        assert list(self.temporary.iterdir()) == []
        return output


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("Žé 模型"))


@pytest.fixture(scope="module")
def answer(models, lodger_bin):
    command = [lodger_bin, "run", models / "first.gguf", "Name three rivers.", "--max-tokens", "64", "--json"]
    text = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))["text"]
    return re.sub(r"\r\n?", "\n", text)


def test_the_documented_program_runs_in_two_processes_at_once_and_leaves_no_litter(app, models, answer):
    options = [f"-Djava.io.tmpdir={app.temporary}", "-cp", f"{app.classes}{os.pathsep}{app.path}"]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(java, *options, "Chat", models / "first.gguf", cwd=app.folder) for _ in range(2)]
    assert [succeeds(run.result()) for run in runs] == [answer] * 2
    assert list(app.temporary.iterdir()) == []


def test_the_jar_carries_the_licence_and_the_notices(app):
    with zipfile.ZipFile(app.jar) as jar:
        for name in ("LICENSE", "NOTICES.txt"):
            assert jar.read(f"META-INF/lodger/{name}") == (ROOT / name).read_bytes()


def test_several_class_loaders_load_it_at_once(app):
    reports = app.run("Loaders", app.jar, *app.dependencies).splitlines()
    assert [json.loads(report)["ok"] for report in reports] == [True] * 3


def test_a_program_may_exit_with_a_model_loaded_from_the_library_that_it_names(app, models, lodger_lib, tmp_path):
    copy = shutil.copy(lodger_lib, tmp_path / "another 模型.so")
    assert app.run("Doctor", models / "first.gguf", LODGER_LIBRARY=str(copy)).split() == ["true", "loaded"]


def test_on_android_the_libraries_come_from_the_system_s_loader(app, models, tmp_path):
    with zipfile.ZipFile(app.jar) as jar:
        jar.extractall(tmp_path)
    folder = str(tmp_path / f"lodger/native/linux-{platform.machine()}")
    unusable = "-Djava.io.tmpdir=/dev/null/absent"
    output = app.run("-DasAndroid=true", unusable, "Doctor", models / "first.gguf", LD_LIBRARY_PATH=folder)
    assert output.split()[-2:] == ["true", "loaded"]


@pytest.mark.parametrize(
    ("option", "library", "saying"),
    [
        ("-Dos.arch=riscv64", "", "no native library for linux-riscv64"),
        ("-Dos.name=Mac OS X", "", "no native library for macosx-"),
        ("-DasAndroid=true", "", "arm64-v8a and x86_64 only"),
        ("-Djava.io.tmpdir=/dev/null/absent", "", "Set -Djava.io.tmpdir"),
        ("-ea", "absent.so", "absent.so: cannot open shared object file"),
        ("-ea", "other.so", "it has no function lodger_"),
    ],
)
def test_a_library_that_cannot_load_is_a_typed_error(app, models, shared_library, option, library, saying):
    shared_library(app.folder / "other.so", "int other;")
    ok, error = app.run(option, "Doctor", models / "first.gguf", LODGER_LIBRARY=library).splitlines()[-2:]
    assert ok == "false"
    assert error.startswith("lodger.LodgerException$NativeLibrary: ") and saying in error


def test_a_program_runs_after_r8_with_the_keep_rules(app, models, answer, tmp_path):
    rules, jar = tmp_path / "app.pro", tmp_path / "shrunk.jar"
    rules.write_text("-keep class Chat, **.ExampleKt { public static void main(java.lang.String[]); }\n-dontwarn **\n")
    classes = [app.classes / "Chat.class", *(BUILD / "core/classes/kotlin/test/lodger/example").glob("*.class")]
    home = re.search(r"java\.home = (.*)", java("-XshowSettings:properties", "-version").stdout)[1]
    options = ["--release", "--classfile", "--lib", home, "--output", jar, "--thread-count", "1"]
    options += ["--pg-conf", rules, "--pg-conf", BINDINGS / "android/consumer-rules.pro"]
    options += [word for path in app.dependencies for word in ("--classpath", path)]
    succeeds(java("-cp", class_path("r8"), "com.android.tools.r8.R8", *options, *classes, app.jar))

    with zipfile.ZipFile(jar) as shrunk:
        assert not {"lodger/Model.class", "lodger/example/Light.class"} & set(shrunk.namelist())
    program = ["-cp", os.pathsep.join([str(jar), *app.dependencies]), "Chat"]
    assert succeeds(java(*program, models / "first.gguf")) == answer
    assert "lodger.LodgerException$NotFound: " in java(*program, tmp_path / "absent.gguf").stdout
    typed = succeeds(java(*program[:2], "lodger.example.ExampleKt", models / "first.gguf"))
    assert re.match(r"(?:(?:Done: )?Light\(room=(?:KITCHEN|HALL), on=(?:true|false)\)\n){2}", typed)


def test_what_compiled_callers_link_to_is_still_there(app):
    released = (ROOT / "tests/fixtures/kotlin/released_api.txt").read_text().splitlines()
    present = public_members(app.jar, sorted({line.split()[0] for line in released}))
    assert len(released) > 250 and not set(released) - set(present)
