#pragma once

#define LOCKSTEP_COLLECTIVES_API __attribute__((visibility("default")))
