sbc: true
ood: true
figures: true
