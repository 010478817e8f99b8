(** The property of the check [init]: no value that nobody supplied reaches a global store, an address
    or a branch. Such a value comes from shared or local memory that nobody wrote, or is shuffled from a
    lane that takes no part. It spreads through registers, memory and meetings. *)

From Coq Require Import ZArith Bool List FMapPositive.
From Cuq Require Export Kernel.Safety.
Import ListNotations.
Local Open Scope Z_scope.

(** * Within one thread

    Beside its registers a thread has marks, which are not 0 for those that hold such a value. *)

(** With this operand the other one makes no difference. No float does that: 0 times NaN is NaN. *)
Definition decides (op : binary_op) (v : Z) : bool :=
  match op with OMul | OAnd | OBoth => negb (truth v) | OEither => truth v | _ => false end.

Fixpoint tainted (c : context) (r marks : registers) (e : expr) : bool :=
  let bad := tainted c r marks in
  match e with
  | Const _ | Param _ | Special _ _ => false
  | Var x => truth (get marks x)
  | Binary op a b =>
      if bad a then bad b || negb (decides op (eval c (get r) b))
      else bad b && negb (decides op (eval c (get r) a))
  | Count _ a | Wrap _ _ a => bad a
  | Select test yes no => bad test || if truth (eval c (get r) test) then bad yes else bad no
  | Float _ _ a b => bad a || bad b
  end.

(** The marks after a step, in which what comes from memory or a meeting is [unsupplied] or not. *)
Definition marks_after (c : context) (now : state) (marks : registers) (unsupplied : bool) : registers :=
  match todo now with
  | Do (Assign x e) :: _ => set marks x (Z.b2z (tainted c (values now) marks e))
  | Do (Havoc x _) :: _ => set marks x 0
  | (Do (Load _ x _ | Update _ x _ _ _) | Waiting (Some x)) :: _ => set marks x (Z.b2z unsupplied)
  | _ => marks
  end.

(** What the next step writes or offers. It is read in the registers after that step. *)
Definition output (now : state) : expr :=
  match todo now with
  | Do (Store _ _ e | Update _ _ _ e _ | Meet _ _ _ _ e _) :: _ => e
  | _ => Const 0
  end.

(** What decides whether and where the next step acts. *)
Definition controls (now : state) : list expr :=
  match todo now with
  | Do (If e _ _ | Assume e) :: _ => [e]
  | Do (Load _ _ a | Store _ a _ | Update _ _ a _ _) :: _ => [address a]
  | Do (Meet _ _ (Some mask) _ _ lane) :: _ => [mask; lane]
  | Do (Operate _ _ operands) :: _ => operands
  | _ => []
  end.

(** * Within an execution *)

Definition is_global (p : place) : bool := match p with InGlobal _ => true | _ => false end.

Section Spreading.
  Variables (k : kernel) (X : execution).
  (** The reads, and the departures from meetings, that receive such a value. *)
  Variable receives : event -> Prop.
  Let G := graph_of X.

  (** Thread [t] can be here, with these marks, after the first [n] actions of its trace. The last
      argument says whether the step that led here wrote or offered such a value. *)
  Inductive marked (t : thread) : nat -> state -> registers -> bool -> Prop :=
  | marked_start : marked t 0 (start (body k)) (PositiveMap.empty Z) false
  | marked_step n now marks before v a next unsupplied :
      let c := context_of (launch_of X) t in
      let later := marks_after c now marks unsupplied in
      marked t n now marks before -> step c now v = Some (a, next) ->
      (a <> None -> action_at X (Event t n) = a) -> (unsupplied = true -> receives (Event t n)) ->
      marked t (length (emitted a) + n) next later (tainted c (values next) later (output now)).

  Definition passes_taint (e : event) : Prop := exists now marks, marked (thread_of e) (S (index_of e)) now marks true.

  Record spreads : Prop := {
    through_memory : forall r p offset, reads G r -> covers G r p offset ->
      match source G r offset with Some w => passes_taint w | None => is_global p = false end -> receives r;
    through_meetings : forall e s g what own lane v,
      let departure := Event (thread_of e) (S (index_of e)) in
      let giver f := joins X g f e /\ (what = CShuffle -> lane_of (thread_of f) = lane) in
      action_at X e = Some (Arrived s g what own lane) -> action_at X departure = Some (Left v) ->
      (exists f, giver f /\ passes_taint f) \/ (what = CShuffle /\ forall f, ~ giver f) -> receives departure
  }.

  Record never_used : Prop := {
    never_stored : forall w id offset, covers G w (InGlobal id) offset -> ~ passes_taint w;
    never_controls : forall t n now marks last, launched (launch_of X) t -> marked t n now marks last ->
      existsb (tainted (context_of (launch_of X) t) (values now) marks) (controls now) = false
  }.
End Spreading.

(** More receivers only give more marks, so this says that the least such set is never used. *)
Definition initialised (k : kernel) : Prop :=
  forall X, executes X k -> exists receives, spreads k X receives /\ never_used k X receives.
