# @package _global_
task: posterior
