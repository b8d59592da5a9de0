# @package _global_
task: ood
