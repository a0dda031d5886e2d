#!/bin/sh
# The published tables on the open corpora. Full runs stay in runs/; tables and figures are copied here.
set -eu
corpora=${CORPORA:-../shared/corpora}

reproduce() { # table, corpus, folder here, suffix of the folds, an override
    spkver reproduce "$1" "corpus.root=$corpora/$2" "out=runs/tables/$3" \
        "protocol.dir=$corpora/$2/fold1${4:-},$corpora/$2/fold2${4:-}" ${5:-}
}

for corpus in an4 arabic-digits; do
    for table in all opw_table1; do reproduce $table $corpus $corpus; done
done
for table in table2 table5 table6 table7 table8 table10; do # a model has one call
    reproduce $table telephone telephone "" enrollment.utterances=1
done
for table in table3 table4; do reproduce $table arabic-digits arabic-digits-long -long; done
spkver reproduce opw_table1 "corpus.root=$corpora/fsdd" out=runs/tables/fsdd

for folder in runs/tables/*; do
    mkdir -p "experiments/${folder##*/}"
    cp "$folder"/*.md "$folder"/*.csv "$folder"/*.png "experiments/${folder##*/}"
done
