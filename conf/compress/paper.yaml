# As in the SimBIG analysis: z-scores, and no compression.
kind: none
scaling: standard
