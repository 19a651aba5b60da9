// As a library, an MPI with an ABI that Lockstep does not know; as a program, its user.
#ifdef LIBRARY
int PMPI_Initialized(int* flag) { return *flag = 0; }
int MPI_Init(int* argc, char*** argv) { return 0; }
int MPI_Gather(long a, long b, long c, long d, long e, long f, long g, long h) { return a + b + c + d + e + f + g + h; }
#else
int MPI_Init(int* argc, char*** argv);
int MPI_Gather(long, long, long, long, long, long, long, long);

int main(int argc, char** argv) { return MPI_Init(&argc, &argv) + MPI_Gather(1, 2, 3, 4, 5, 6, 7, 8); }
#endif
