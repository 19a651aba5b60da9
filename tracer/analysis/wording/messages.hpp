#pragma once

#include "analysis/checks/case.hpp"

namespace lockstep {

void tell_of_messages(const Evidence& evidence, const MessageFault& fault, Finding& finding);

// Where ranks of a deadlock wait for messages: what each waits for and has sent, and the help for that.
void add_messages_of_deadlock(const Evidence& evidence, const Deadlock& deadlock, Finding& finding);

}  // namespace lockstep
