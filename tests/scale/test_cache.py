import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import tiny as tiny_models
from commands import command

from iclbench import IclError, load_model
from iclbench.mech import patch_sweep
from iclbench.models.cache import Cache
from iclbench.models.gains import Gains
from iclbench.models.requests import Prompt, Score

PAIRS = [("1 ? 2 =", " 3"), ("4 ? 2 =", " 8")]


@pytest.fixture
def folder(llama, here):
    shutil.copytree(llama, "model")
    load_model("model", "cache").score(PAIRS)
    return Path("model")


def computed(spec="model", **options):
    model = load_model(spec, "cache")
    model.score(PAIRS, **options)
    return model.counts["computed"]


def test_every_kind_of_result_comes_back_without_weights(folder):
    def work(model):
        return model.score(PAIRS), model.generate(["a"], 3), patch_sweep(model, "ab", "cb", (" x", " y")).to_dict()

    first, again = work(load_model("model", "cache")), load_model("model", "cache")
    assert work(again) == first
    assert "engine" not in vars(again.backend)


def test_new_weights_miss_even_with_the_old_name_size_and_time(folder):
    weights = folder / "model.safetensors"
    stat = weights.stat()
    weights.write_bytes((Path(tiny_models.build("other", seed=1)) / weights.name).read_bytes())
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert computed() == 2


@pytest.mark.parametrize("change", [{"opening": "$A"}, {"template": "{{ messages[0].content }}"}])
def test_a_new_tokenizer_or_template_misses(folder, change):
    tiny_models.tokenizer(**change).save_pretrained(folder)
    assert computed() == 2


def test_dtype_masks_and_gains_miss(folder):
    assert (computed(), computed("model,dtype=bfloat16"), computed(mask=["L0H0"])) == (0, 2, 2)
    for gain in (0.5, 1.5):
        Path("gains.json").write_text(Gains(model="", gains=[[gain] * 4] * 3).model_dump_json())
        assert computed("model,gains=gains.json") == 2


def test_a_new_adapter_misses(folder):
    peft = pytest.importorskip("peft")
    scores = set()
    for _ in range(2):
        config = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
        peft.get_peft_model(tiny_models.Plain("model").module, config).save_pretrained("adapter")
        scores.add(load_model("model,adapter=adapter", "cache").score(PAIRS)[0])
    assert len(scores) == 2


def test_a_damaged_row_is_recomputed(folder):
    with closing(sqlite3.connect("cache/results.sqlite")) as db, db:
        db.execute("UPDATE results SET value = '[-1.0]'")
    assert load_model("model", "cache").score(PAIRS) == load_model("model").score(PAIRS)


def test_a_damaged_file_names_the_remedy_which_works(folder):
    Path("cache/results.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(IclError, match="iclbench cache --clear --dir cache"):
        computed()
    command("iclbench", "cache", "--clear", "--dir", "cache")
    assert computed() == 2
    assert "2 results" in command("iclbench", "cache", "--dir", "cache")


def test_clearing_deletes_only_our_own_files(here):
    cache = Cache(here)
    cache.put("model", {Score(Prompt.of("a"), ("b",)): [-1.0]})
    for name in ("results.sqlite-journal", "results.sqlite.backup", "results.sqlite-old", "notes.txt"):
        Path(name).touch()
    cache.clear()
    assert {path.name for path in here.iterdir()} == {"results.sqlite.backup", "results.sqlite-old", "notes.txt"}


def test_a_full_disk_gets_a_message(here):
    script = "ulimit -f 20; iclbench run --icl-model=scripted:last --icl-task=operator -k adoption --capture=sys"
    assert "If the disk is full, free some space" in command("bash", "-c", script, code=1)


def test_concurrent_writers_lose_nothing(here):
    requests = [Score(Prompt.of(str(number)), ("a",)) for number in range(60)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda request: Cache(here).put("model", {request: [float(request.prompt.text)]}), requests))
    assert Cache(here).get("model", requests) == {request: [number] for number, request in enumerate(requests)}
