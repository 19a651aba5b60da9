// Sums int64 tensors that a plain count cannot describe: a permuted one, and one of over 2^31 - 1 elements.
#include <mpi.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <numeric>
#include <vector>

namespace {

// The tensor is a transposed view of its memory.
int sum_permuted(int64_t* tensor, int rows, int columns) {
    MPI_Datatype spread = MPI_DATATYPE_NULL;
    MPI_Datatype row = MPI_DATATYPE_NULL;
    MPI_Type_vector(columns, 1, rows, MPI_INT64_T, &spread);
    MPI_Type_create_resized(spread, 0, sizeof(int64_t), &row);
    MPI_Type_commit(&row);
    const int status = MPI_Allreduce(MPI_IN_PLACE, tensor, rows, row, MPI_SUM, MPI_COMM_WORLD);
    MPI_Type_free(&row);
    MPI_Type_free(&spread);
    return status;
}

int sum_large(int64_t* tensor, size_t elements) {
    return MPI_Allreduce(MPI_IN_PLACE, tensor, static_cast<int>(elements), MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    std::vector<int64_t> tensor(12);
    std::iota(tensor.begin(), tensor.end(), 0);
    bool right = sum_permuted(tensor.data(), 4, 3) == MPI_SUCCESS;
    for (int index = 0; index < 12; ++index) right = right && tensor[index] == index * size;
    std::printf("rank %d, permuted: %s\n", rank, right ? "right" : "wrong");

    // The pages are never touched, so these 16 GiB take no memory.
    const size_t elements = (size_t{1} << 31) + (size_t{1} << 16);
    void* const large = mmap(nullptr, elements * sizeof(int64_t), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    const bool summed = large != MAP_FAILED && sum_large(static_cast<int64_t*>(large), elements) == MPI_SUCCESS;
    std::printf("rank %d, large: %s\n", rank, summed ? "summed" : "refused");
    MPI_Finalize();
    return right && summed ? 0 : 1;
}
