machine=x86_64
least_glibc=2.36
least_driver=580.65.06
architectures=80-real
benchmarks=disk
gpu_benchmarks=''
