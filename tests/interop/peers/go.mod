module pqlab/interop-peer

go 1.27
