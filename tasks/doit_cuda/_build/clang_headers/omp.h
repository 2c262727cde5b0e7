// clangd comes without OpenMP's header, and cannot read gcc's. This declares the functions that most programs call.
#pragma once
#ifdef __cplusplus
extern "C" {
#endif
typedef struct { void* opaque; } omp_lock_t, omp_nest_lock_t;
int omp_get_max_threads(void), omp_get_num_threads(void), omp_get_thread_num(void), omp_get_num_procs(void);
int omp_in_parallel(void), omp_get_level(void), omp_get_dynamic(void), omp_get_nested(void);
int omp_get_max_active_levels(void), omp_get_thread_limit(void), omp_get_num_devices(void);
void omp_set_num_threads(int), omp_set_dynamic(int), omp_set_nested(int), omp_set_max_active_levels(int);
void omp_init_lock(omp_lock_t*), omp_destroy_lock(omp_lock_t*), omp_set_lock(omp_lock_t*), omp_unset_lock(omp_lock_t*);
int omp_test_lock(omp_lock_t*);
double omp_get_wtime(void), omp_get_wtick(void);
#ifdef __cplusplus
}
#endif
