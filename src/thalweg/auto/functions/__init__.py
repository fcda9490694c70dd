"""The automatic method for functions: strides that get near a minimum, and the checks that confirm one."""
