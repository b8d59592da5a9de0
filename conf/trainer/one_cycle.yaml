schedule: one_cycle
