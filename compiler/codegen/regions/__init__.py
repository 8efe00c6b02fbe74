"""From a fused region to loop IR: what every target's generators share."""
