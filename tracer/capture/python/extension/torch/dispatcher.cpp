#include "dispatcher.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <stdexcept>
#include <typeindex>

namespace lockstep::python::torch {
namespace {

// c10::intrusive_ptr_target.
struct Counted {
    struct Methods {
        void (*destroy)(Counted*);
        void (*destroy_and_free)(Counted*);
    };
    const Methods* methods;
    std::atomic<uint32_t> references;
    uint32_t weak_references;
};

// c10::detail::ListImpl.
struct List {
    Counted counted;
    Values items;
};

// c10::ivalue::Object. That of a custom class has one slot, which points to the C++ object.
struct Box {
    Counted counted;
    std::byte type[64];
    Values slots;
};

// c10d::ReduceOp.
struct Reduction {
    Counted counted;
    uint8_t number;
};

// c10::KernelFunction. Its other members are empty while they are zero.
struct KernelFunction {
    void* functor = nullptr;
    BoxedKernel* boxed = nullptr;
    void* others[14] = {};
};

// torch::CppFunction, with room to spare.
struct CppFunction {
    void* words[64] = {};
};

void retain(const Value& box) { ++static_cast<Counted*>(box.pointer)->references; }

// Nothing holds a weak reference to a box.
void release(const Value& box) {
    auto* const counted = static_cast<Counted*>(box.pointer);
    if (--counted->references == 0) counted->methods->destroy_and_free(counted);
}

// From c10::DeviceType.
DeviceType device_type_numbered(int32_t number) {
    switch (number) {
        case 0: return DeviceType::cpu;
        case 1: return DeviceType::cuda;
        case 9: return DeviceType::meta;
        default: return DeviceType::other;
    }
}

// It also finds the functions of the libraries below it.
void* torch_library() {
    static void* const library = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) throw std::runtime_error{"libtorch_python.so is not loaded"};
    return library;
}

template <typename Signature>
struct Exported;

template <typename Result, typename... Parameters>
struct Exported<Result(Parameters...)> {
    explicit Exported(const char* name) : call{reinterpret_cast<decltype(call)>(dlsym(torch_library(), name))} {
        if (!call) throw std::runtime_error{std::string{"PyTorch does not export "} + name};
    }
    Result (*call)(Parameters...);
};

// One of the functions of PyTorch's stable C interface. A value that holds a tensor starts with the at::Tensor.
template <typename Result>
struct TensorProperty : Exported<int32_t(const Value*, Result*)> {
    using Exported<int32_t(const Value*, Result*)>::Exported;

    Result of(const Value& tensor) const {
        Result result{};
        if (this->call(&tensor, &result) != 0) throw std::runtime_error{"a tensor cannot be read"};
        return result;
    }
};

}  // namespace

// A class with a destructor is passed by its address.
struct Dispatcher::Functions {
    Exported<const void*()> dispatcher{"_ZN3c1010Dispatcher13realSingletonEv"};
    Exported<const KernelFunction*(const void* entry, const void* dispatcher, uint16_t key)> kernel_for_key{
        "_ZNK3c104impl13OperatorEntry25computeDispatchTableEntryERKNS_10DispatcherENS_11DispatchKeyE"};
    Exported<void(const void* entry, uint16_t key)> throw_for_missing_kernel{
        "_ZNK3c104impl13OperatorEntry11reportErrorENS_11DispatchKeyE"};
    Exported<void(CppFunction*, KernelFunction*, std::optional<std::type_index> signature, void** schema)>
        make_function{
            "_ZN5torch11CppFunctionC1EN3c1014KernelFunctionESt8optionalINS1_4impl12CppSignatureEE"
            "St10unique_ptrINS1_14FunctionSchemaESt14default_deleteIS8_EE"};
    Exported<void(CppFunction*)> destroy_function{"_ZN5torch11CppFunctionD1Ev"};
    Exported<void(const void* library, const char* name, CppFunction*, int only_verify)> add_function{
        "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE"};
    Exported<Owned(Value*)> to_python{"_ZN5torch3jit10toPyObjectEN3c106IValueE"};

    TensorProperty<int32_t> device_type{"aoti_torch_get_device_type"};
    TensorProperty<int32_t> device_index{"aoti_torch_get_device_index"};
    TensorProperty<int32_t> dtype{"aoti_torch_get_dtype"};
    TensorProperty<int64_t> axes{"aoti_torch_get_dim"};
    TensorProperty<int64_t*> sizes{"aoti_torch_get_sizes"};
    TensorProperty<int64_t*> strides{"aoti_torch_get_strides"};
    TensorProperty<void*> address{"aoti_torch_get_data_ptr"};
};

std::span<const Value> items_of(const Value& list) {
    const Values& items = static_cast<const List*>(list.pointer)->items;
    return {items.first, items.end};
}

const void* object_in(const Value& box) { return static_cast<const Box*>(box.pointer)->slots.first->pointer; }

int reduce_op_in(const Value& box) { return static_cast<const Reduction*>(object_in(box))->number; }

std::shared_ptr<const Value> share(const Value& box) {
    struct Kept : Value {
        explicit Kept(const Value& value) : Value{value} { retain(*this); }
        Kept(const Kept&) = delete;
        Kept& operator=(const Kept&) = delete;
        ~Kept() { release(*this); }
    };
    return std::make_shared<const Kept>(box);
}

// pybind11 keeps it right after the object's header.
const void* object_in(PyObject* instance) { return *reinterpret_cast<const void* const*>(instance + 1); }

Dispatcher::Dispatcher(PyObject* keys_below, PyObject* dtypes) : functions_{std::make_shared<const Functions>()} {
    const Items keys{keys_below};
    for (Py_ssize_t index = 0; index < keys.size(); ++index) {
        const Items key{keys[index]};
        keys_below_.push_back(
            {static_cast<uint64_t>(integer_of(key[0])), static_cast<uint16_t>(integer_of(key[1])), truth_of(key[2])});
        bits_below_ |= keys_below_.back().bits;
    }
    const Items types{dtypes};
    for (Py_ssize_t index = 0; index < types.size(); ++index) {
        const Items type{types[index]};
        const std::string name = text_of(type[0]);
        const auto numbered =
            reinterpret_cast<int32_t (*)()>(dlsym(torch_library(), ("aoti_torch_dtype_" + name).c_str()));
        if (!numbered) continue;
        const auto number = static_cast<size_t>(numbered());
        element_types_.resize(std::max(element_types_.size(), number + 1));
        element_types_[number] = {dtype_named(name).value_or(Dtype::unknown), integer_of(type[1])};
    }
    dlerror();
}

void Dispatcher::add_kernel(PyObject* library, const char* name, BoxedKernel* kernel) const {
    KernelFunction boxed{.boxed = kernel};
    void* no_schema = nullptr;
    CppFunction function;
    functions_->make_function.call(&function, &boxed, std::nullopt, &no_schema);
    functions_->add_function.call(object_in(library), name, &function, 0);
    functions_->destroy_function.call(&function);
}

Dispatcher::Key Dispatcher::next_key(uint64_t keys) const {
    const auto first = std::ranges::find_if(keys_below_, [&](const Key& key) { return (keys & key.bits) == key.bits; });
    return first != keys_below_.end() ? *first : Key{};
}

void Dispatcher::redispatch(const OperatorHandle& handle, uint64_t keys, Values* stack) const {
    const uint16_t key = next_key(keys).number;
    const KernelFunction* const kernel =
        functions_->kernel_for_key.call(handle.entry, functions_->dispatcher.call(), key);
    if (!kernel->boxed) return functions_->throw_for_missing_kernel.call(handle.entry, key);
    kernel->boxed(kernel->functor, handle, keys & bits_below_, stack);
}

TensorView Dispatcher::view_of(const Value& tensor, bool dense) const {
    const Functions& get = *functions_;
    TensorView view{.device = device_type_numbered(get.device_type.of(tensor))};
    // Its sizes may be symbols.
    if (view.device == DeviceType::meta) return view;
    const auto axes = static_cast<size_t>(get.axes.of(tensor));
    view.shape = {get.sizes.of(tensor), axes};
    view.device_index = static_cast<int16_t>(std::max(get.device_index.of(tensor), 0));
    if (const auto type = static_cast<size_t>(get.dtype.of(tensor)); type < element_types_.size())
        view.element = element_types_[type];
    if (!dense) return view;
    view.strides.emplace(get.strides.of(tensor), axes);
    if (view.device != DeviceType::other) view.address = get.address.of(tensor);
    return view;
}

Owned Dispatcher::to_python(const Value& box) const {
    Value copy = box;
    retain(copy);
    Owned object = functions_->to_python.call(&copy);
    // It is null if PyTorch has moved from it.
    if (copy.pointer) release(copy);
    return object;
}

}  // namespace lockstep::python::torch
