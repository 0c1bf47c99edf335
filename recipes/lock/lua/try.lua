-- Returns the token, or 'held'.
local owner, lease = ...

if holder or front() then return 'held' end
return whole(grant(owner, lease))
