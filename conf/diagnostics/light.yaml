# For the trials of a sweep: only the validation score matters.
sbc: false
ood: false
figures: false
