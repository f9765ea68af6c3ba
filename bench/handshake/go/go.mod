module pqlab/bench-peer

go 1.27
