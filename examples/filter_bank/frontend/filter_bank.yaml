_target_: filter_bank.FilterBank
filters: 30
cepstra: 20
train: true
