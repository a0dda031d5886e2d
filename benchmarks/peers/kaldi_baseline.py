"""Run text-dependent speaker verification with Kaldi's own programs, as the peer to beat.

    micromamba create -y -p ~/kaldi -c conda-forge 'kaldi=5.5.1172=cpu*'
    PATH=~/kaldi/bin:$PATH kaldi_baseline.py DATA_DIR PROTOCOL_DIR OUT_DIR

Writes OUT_DIR/<system>.scores and OUT_DIR/seconds.json. Only Kaldi's programs are timed, one
single-threaded process per core. The glue that Kaldi lacks (audio decoding, applying an MLLR
transform, MAP of a global GMM, T-norm, fusion) runs here and costs the peer nothing.
Needs numpy and soundfile.
"""

import argparse
import json
import os
import re
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

ALIGN = (
    "gmm-align-compiled --transition-scale=1 --acoustic-scale=0.1 --self-loop-scale=0.1"
    " --beam=10 --retry-beam=40"
)
REALIGN = {*range(1, 11), 12, 14, 16, 18, 20, 23, 26, 29, 32, 35, 38}
JOBS = len(os.sched_getaffinity(0))
seconds = defaultdict(float)


def run(stage, *commands):
    def one(command):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            capture_output=True,
            text=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        )
        if done.returncode:
            raise SystemExit(f"{command}\n{done.stderr[-2000:]}")

    start = time.perf_counter()
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(one, commands))
    seconds[stage] += time.perf_counter() - start


def rows(path):
    return [line.split() for line in Path(path).read_text().splitlines() if line.strip()]


def table(path):
    return {key: rest for key, *rest in rows(path)}


def write(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def shard(name, utterances):
    for job in range(JOBS):
        subset(f"{name}.{job}", sorted(utterances)[job::JOBS])
    return [f"{name}.{job}" for job in range(JOBS)]


def subset(name, utterances):
    for kind, index in indexes.items():
        write(f"{name}.{kind}", [f"{u} {index[u][0]}" for u in sorted(utterances)])


def index_shards(kind):
    indexes[kind] = {u: at for job in range(JOBS) for u, at in table(f"{kind}.{job}.scp").items()}


def matrices(text, token):
    blocks = re.findall(rf"<{token}>\s*\[(.*?)\]", text, re.S)
    return [np.array([line.split() for line in b.strip().splitlines()], float) for b in blocks]


def with_means(text, means, precisions):
    blocks = iter(m * p for m, p in zip(means, precisions))

    def block(_):
        lines = "\n".join(" ".join(f"{v:.7g}" for v in row) for row in next(blocks))
        return f"<MEANS_INVVARS> [\n{lines} ]"

    return re.sub(r"<MEANS_INVVARS>\s*\[.*?\]", block, text, flags=re.S)


def means_and_precisions(text):
    precisions = matrices(text, "INV_VARS")
    return [m / p for m, p in zip(matrices(text, "MEANS_INVVARS"), precisions)], precisions


def extract_features(data, utterances, options):
    audio = table(data / "wav.scp")
    for u in utterances:
        soundfile.write(f"{u}.wav", *soundfile.read(data / audio[u][0], dtype="int16"))
    commands = []
    for job in range(JOBS):
        write(f"wav.{job}", [f"{u} {u}.wav" for u in utterances[job::JOBS]])
        mean = "apply-cmvn-sliding --center --cmn-window=5000 ark:- ark:- |" if options.cmn else ""
        commands.append(
            f"compute-mfcc-feats --sample-frequency={options.rate} --allow-downsample"
            f" --num-ceps={options.cepstra} --use-energy=false scp:wav.{job} ark:- | {mean}"
            f" add-deltas ark:- ark,scp:feats.{job}.ark,feats.{job}.scp"
        )
    run("features", *commands)
    index_shards("feats")
    run("glue", "cat feats.*.scp | feat-to-len scp:- ark,t:frames")
    for u in utterances:
        Path(f"{u}.wav").unlink()
    return {u: int(n[0]) for u, n in table("frames").items()}


def compile_graphs(data, utterances, background, options):
    lexicon = rows(data / "lexicon.txt")
    words = {w: i for i, w in enumerate(sorted({r[0] for r in lexicon}), 1)}
    phones = {p: i for i, p in enumerate(sorted({p for r in lexicon for p in r[1:]}), 2)}
    arcs, free = ["0 1 0 0 0.693", "0 1 1 0 0.693", "2 1 1 0"], 3
    for word, *spelling in lexicon:
        state, label = 1, words[word]
        for phone in spelling[:-1]:
            arcs.append(f"{state} {free} {phones[phone]} {label}")
            state, label, free = free, 0, free + 1
        arcs += [f"{state} {end} {phones[spelling[-1]]} {label} 0.693" for end in (1, 2)]
    write("L.txt", [*arcs, "1"])
    states = [
        f"<State> {s} <PdfClass> {s} <Transition> {s} 0.75 <Transition> {s + 1} 0.25 </State>"
        for s in range(3)
    ]
    ids = " ".join(map(str, range(1, len(phones) + 2)))
    write(
        "topo",
        [
            f"<Topology> <TopologyEntry> <ForPhones> {ids} </ForPhones>",
            *states,
            "<State> 3 </State> </TopologyEntry> </Topology>",
        ],
    )
    subset("seed", background[:20])
    run(
        "train_hmm",
        "fstcompile L.txt | fstarcsort --sort_type=olabel > L.fst && gmm-init-mono"
        f" --train-feats=scp:seed.feats topo {3 * options.cepstra} si.mdl tree",
    )
    text = table(data / "text")
    for job in range(JOBS):
        write(
            f"text.{job}",
            [" ".join([u, *(str(words[w]) for w in text[u])]) for u in utterances[job::JOBS]],
        )
    run(
        "graphs",
        *(
            f"compile-train-graphs tree si.mdl L.fst ark:text.{job}"
            f" ark,scp:graphs.{job}.ark,graphs.{job}.scp"
            for job in range(JOBS)
        ),
    )
    index_shards("graphs")
    return 3 * (len(phones) + 1)


def train_hmm(background, pdfs, options):
    parts = shard("background", background)
    for iteration in range(40):
        commands = []
        for p in parts:
            inputs = f"scp:{p}.graphs scp:{p}.feats ark:{p}.ali &&"
            align = (
                f"align-equal-compiled {inputs}"
                if iteration == 0
                else f"{ALIGN} si.mdl {inputs}"
                if iteration in REALIGN
                else ""
            )
            commands.append(f"{align} gmm-acc-stats-ali si.mdl scp:{p}.feats ark:{p}.ali {p}.acc")
        run("train_hmm", *commands)
        total = pdfs + (options.gaussians - 1) * pdfs * min(iteration, 30) // 30
        run(
            "train_hmm",
            f"gmm-sum-accs - background.*.acc | gmm-est --mix-up={total} --power=0"
            " --write-occs=occs si.mdl - next.mdl && mv next.mdl si.mdl",
        )


def enrol_hmm(system, models, options):
    def align(m):
        return f"{ALIGN} si.mdl scp:enrol.{m}.graphs scp:enrol.{m}.feats ark:-"

    if system == "hmm_map":
        run(
            "enrol_hmm_map",
            *(
                f"{align(m)} | gmm-acc-stats-ali si.mdl scp:enrol.{m}.feats ark:- - |"
                f" gmm-est-map --update-flags=m si.mdl - {m}.mdl"
                for m in models
            ),
        )
        return
    run(
        "enrol_hmm_mllr",
        f"gmm-make-regtree --binary=false --max-leaves={options.classes}"
        " --state-occs=occs si.mdl regtree",
    )
    run(
        "enrol_hmm_mllr",
        *(
            f"{align(m)} | ali-to-post ark:- ark:{m}.post && gmm-est-regtree-mllr --binary=false"
            f" --mllr-min-count={options.min_count} --spk2utt=ark:{m}.utts si.mdl scp:enrol.{m}.feats"
            f" ark:{m}.post regtree ark,t:{m}.mllr"
            for m in models
        ),
    )
    run("glue", "gmm-copy --binary=false si.mdl si.txt")
    text = Path("si.txt").read_text()
    means, precisions = means_and_precisions(text)
    leaves = [np.zeros(len(m), int) for m in means]
    for block in re.findall(r"<CLASS>(.*?)</CLASS>", Path("regtree").read_text(), re.S):
        leaf, _, *members = map(int, block.split())
        for pdf, gaussian in zip(members[::2], members[1::2]):
            leaves[pdf][gaussian] = leaf
    dim = means[0].shape[1]
    for m in models:
        saved = Path(f"{m}.mllr").read_text()
        transforms = np.stack([*matrices(saved, "XFORM"), np.eye(dim, dim + 1)])
        choice = (
            re.search(r"<BCLASS2XFORMS>\s*\[(.*?)\]", saved)[1].split() or [-1] * options.classes
        )
        by_leaf = transforms[np.array(choice, int)]
        adapted = [
            np.einsum("gij,gj->gi", by_leaf[leaf], np.c_[mean, np.ones(len(mean))])
            for mean, leaf in zip(means, leaves)
        ]
        Path(f"{m}.txt").write_text(with_means(text, adapted, precisions))
        run("glue", f"gmm-copy {m}.txt {m}.mdl && rm {m}.txt")


def score_hmm(system, groups, tests, frames):
    def command(model, name):
        return (
            f"{ALIGN} {model}.mdl scp:{name}.graphs scp:{name}.feats ark:/dev/null ark,t:{name}.out"
        )

    parts = shard("tests", tests)
    run(f"score_{system}", *(command("si", p) for p in parts))
    reference = {u: float(s[0]) for p in parts for u, s in table(f"{p}.out").items()}
    for prefix, models in groups.items():
        run(f"{prefix}_{system}", *(command(m, f"test.{m}") for m in models))
    return {
        (m, u): (float(s[0]) - reference[u]) / frames[u]
        for models in groups.values()
        for m in models
        for u, s in table(f"test.{m}.out").items()
        if u in reference
    }


def run_gmm_ubm(background, groups, tests, options):
    subset("ubm", background)
    run(
        "train_ubm",
        f"gmm-global-init-from-feats --num-gauss={options.ubm} --num-iters=20"
        f" --num-gauss-init={options.ubm // 2} --num-frames=10000000 --num-threads={JOBS}"
        " --binary=false scp:ubm.feats ubm.txt && gmm-global-copy ubm.txt ubm.gmm",
    )
    everyone = [m for models in groups.values() for m in models]
    run(
        "enrol_gmm_ubm",
        *(
            f"gmm-global-acc-stats --binary=false --update-flags=m ubm.gmm"
            f" scp:enrol.{m}.feats {m}.acc"
            for m in everyone
        ),
    )
    text = Path("ubm.txt").read_text()
    (means,), precisions = means_and_precisions(text)
    for m in everyone:
        stats = Path(f"{m}.acc").read_text()
        counts, sums = matrices(stats, "OCCUPANCY")[0].T, matrices(stats, "MEANACCS")[0]
        Path(f"{m}.txt").write_text(
            with_means(text, [(sums + 16 * means) / (counts + 16)], precisions)
        )
        run("glue", f"gmm-global-copy {m}.txt {m}.gmm")

    def command(model, name):
        return (
            f"gmm-global-get-frame-likes --average --gselect=scp:{name}.top {model}.gmm"
            f" scp:{name}.feats ark,t:{name}.out"
        )

    parts = shard("tests", tests)
    run(
        "score_gmm_ubm",
        *(
            f"gmm-gselect --n=5 ubm.gmm scp:{p}.feats ark,scp:{p}.ark,{p}.top &&"
            f" {command('ubm', p)}"
            for p in parts
        ),
    )
    top = {u: at[0] for p in parts for u, at in table(f"{p}.top").items()}
    reference = {u: float(s[0]) for p in parts for u, s in table(f"{p}.out").items()}
    for prefix, models in groups.items():
        for m in models:
            write(f"test.{m}.top", [f"{u} {top[u]}" for u in table(f"test.{m}.feats")])
        run(f"{prefix}_gmm_ubm", *(command(m, f"test.{m}") for m in models))
    return {
        (m, u): float(s[0]) - reference[u]
        for m in everyone
        for u, s in table(f"test.{m}.out").items()
    }


def t_norm(scores, cohort, tests):
    rivals = {u: [scores[c, u] for c in cohort if (c, u) in scores] for u in tests}
    moments = {u: (np.mean(r), np.std(r)) for u, r in rivals.items() if len(r) > 1}
    return {
        (m, u): (s - moments[u][0]) / (moments[u][1] + 1e-9)
        for (m, u), s in scores.items()
        if u in moments
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("data", "protocol", "out"):
        parser.add_argument(name, type=lambda p: Path(p).resolve())
    for name, default in {
        "rate": 8000,
        "cepstra": 13,
        "cmn": 1,
        "gaussians": 8,
        "classes": 2,
        "min_count": 1000,
        "ubm": 256,
    }.items():
        parser.add_argument("--" + name.replace("_", "-"), type=int, default=default)
    parser.add_argument("--systems", default="hmm_map,hmm_mllr,gmm_ubm")
    options = parser.parse_args()
    (options.out / "work").mkdir(parents=True, exist_ok=True)
    os.chdir(options.out / "work")

    background = [r[0] for r in rows(options.protocol / "background")]
    clients, cohort = table(options.protocol / "enroll"), table(options.protocol / "cohort")
    trials = [(m, u) for m, u, _ in rows(options.protocol / "trials")]
    models, tests = clients | cohort, sorted({u for _, u in trials})
    utterances = sorted({*background, *tests, *(u for own in models.values() for u in own)})
    frames = extract_features(options.data, utterances, options)
    systems = options.systems.split(",")
    if systems != ["gmm_ubm"]:
        train_hmm(
            background, compile_graphs(options.data, utterances, background, options), options
        )
    claims = defaultdict(list, dict.fromkeys(cohort, tests))
    for m, u in trials:
        claims[m].append(u)
    for m, own in models.items():
        subset(f"enrol.{m}", own)
        subset(f"test.{m}", claims[m])
        write(f"{m}.utts", [" ".join([m, *own])])

    groups, results = {"score": clients, "cohort": cohort}, {}
    for system in systems:
        if system == "gmm_ubm":
            results[system] = run_gmm_ubm(background, groups, tests, options)
        else:
            enrol_hmm(system, models, options)
            results[system] = score_hmm(system, groups, tests, frames)
        results[f"{system}_tnorm"] = t_norm(results[system], cohort, tests)
    if {"hmm_map", "gmm_ubm"} <= set(systems):
        hmm, gmm = results["hmm_map_tnorm"], results["gmm_ubm_tnorm"]
        results["fusion"] = {trial: hmm[trial] + gmm[trial] for trial in hmm if trial in gmm}
    for system, scores in results.items():
        write(
            options.out / f"{system}.scores",
            [f"{m} {u} {scores.get((m, u), -1e9)}" for m, u in trials],
        )
    seconds.pop("glue", None)
    (options.out / "seconds.json").write_text(
        json.dumps({k: round(v, 2) for k, v in seconds.items()})
    )
    print((options.out / "seconds.json").read_text())


indexes = {}
if __name__ == "__main__":
    main()
